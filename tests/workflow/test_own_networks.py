"""What `load` gives is what was trained, whatever a user's network is made of."""

import collections
import contextlib
import itertools

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops

import msrl_core
from msrl_core import state
from msrl_core.discovery import installed_registry
from msrl_core.utils.callback import Callback
from msrl_evaluation.agents import live_agent
from msrl_runs.building import build_session
from msrl_runs.config.run import RunConfig
from msrl_runs.config.settings import read_run

OBSERVATIONS = np.random.default_rng(0).normal(size=(16, 4)).astype(np.float32)
SHIFT = np.zeros(8, np.float32)


def unseeded(*shape):
    return np.random.default_rng().normal(size=shape).astype(np.float32)


class Watch(Callback):
    def begin(self, params):
        self.first = {name: array.copy() for name, array in params.trainer.snapshot()["policy"].items()}

    def end(self, params):
        self.q_values = live_agent(params.trainer.msrl).q_values(OBSERVATIONS)


def train(network, out, *callbacks):
    algorithm = {"type": "dqn", "network": network, "hidden": [8], "learning_starts": 8, "batch_size": 4}
    config = {"algorithm": algorithm | {"train_every": 8}, "env": "CartPole-v1", "steps": 32, "preset": False}
    return msrl_core.train(
        config, {"eval.every": 0, "checkpoint.every": 16}, out=out, callbacks=callbacks, progress=False
    )


def test_a_network_of_contained_layers_and_random_constants_loads_as_it_was_trained(tmp_path):
    class Network(nn.Cell):
        def __init__(self, space, sizes):
            super().__init__()
            assert sizes == (8, 8)
            self.layers = {"all": [nn.Dense(*sizes), nn.Dense(*sizes)]}
            self.register_buffer("projection", ms.Tensor(unseeded(4, 8)))
            self.scales, self.gain, self.offset = [ms.Tensor(unseeded(8))], unseeded().item(), unseeded(8)

        def construct(self, x):
            x = ops.matmul(x, self.projection) * self.scales[0] * self.gain + ms.Tensor(self.offset) + ms.Tensor(SHIFT)
            for layer in self.layers["all"]:
                x = ops.tanh(layer(x))
            return x

    SHIFT[...], watch = 1, Watch()
    run = train({"type": Network, "sizes": (8, 8)}, tmp_path / "run", watch)
    SHIFT[...] = 2  # as another process might draw it
    agent = msrl_core.load(run, {"algorithm.network": Network})
    np.testing.assert_array_equal(agent.q_values(OBSERVATIONS), watch.q_values)
    saved = run.checkpoints.find("last").read("policy")
    moved = collections.Counter(not np.array_equal(saved[key], watch.first[key]) for key in saved if "all.1.w" in key)
    assert moved[True] and moved.total() == 2  # the online network and its target


def test_a_run_stops_at_its_first_save_if_load_would_give_another_policy(tmp_path):
    built = itertools.count()

    class Network(nn.Cell):
        def __init__(self, space):
            super().__init__()
            self.sign = "-" if next(built) else "+"

        def construct(self, x):
            return x if self.sign == "+" else -x

    with pytest.raises(msrl_core.InputError, match=r"not the one being trained.*These differ: .*cell\.sign"):
        train(Network, tmp_path / "run")
    assert msrl_core.Run(tmp_path / "run").summary["steps"] == 16


@pytest.mark.parametrize("algorithm", ["ppo", "dqn", "q-learning"])
def test_built_in_parts_need_no_search_and_no_check(algorithm):
    config = RunConfig.resolve(read_run({"algorithm": algorithm, "env": "FrozenLake-v1"}), installed_registry())
    with contextlib.closing(build_session(config)[1].msrl) as msrl:
        assert not msrl.tracker.has_own_parts and not state.save(
            {"found": msrl.tracker.training_parts(None)["@attributes"]}
        )

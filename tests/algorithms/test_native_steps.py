import numpy as np
import pytest

import msrl_core
from msrl_algos_common.actor import PolicyActor
from msrl_algos_common.native_loop import NativeLoop
from msrl_core.environment import Environment, Space, Step
from msrl_core.kernels import bind, kernel


@kernel
def add(total, amounts):
    total[0] += amounts[0] * amounts[1]


@kernel
def stop_at(total, limit):
    if total[0] < 0:
        raise ValueError("negative")
    return 7 if total[0] >= limit else 0


def test_joined_calls_stop_at_a_number_or_an_exception_and_say_where():
    total, after = np.zeros(1), np.zeros(1)
    loop = NativeLoop([bind(add, total, (2, 1.5)), bind(stop_at, total, 10), bind(add, after, (1, 1.0))])
    assert loop.is_native() and (loop.run(2), loop.rounds, *total, *after) == (0, 2, 6, 2)
    assert (loop.run(9), loop.rounds, loop.position, *total, *after) == (7, 1, 1, 12, 3)
    total[0] = -5
    with pytest.raises(ValueError, match="negative"):
        loop.run(9)
    assert (loop.rounds, loop.position) == (0, 1)
    assert not NativeLoop([bind(add, total, (2, 1.5)), print]).is_native()


@pytest.mark.parametrize("algorithm", ["ppo", "pg"])
def test_native_steps_give_the_run_of_single_steps(tmp_path, monkeypatch, algorithm):
    config = {"algorithm": algorithm, "env": "CartPole-v1", "steps": 3001, "eval": {"every": 1100}}
    results, act_natively = [], PolicyActor.act_natively
    monkeypatch.setattr(PolicyActor, "act_natively", lambda *given: results.append(act_natively(*given)) or results[-1])
    native = msrl_core.train(config, out=tmp_path / "native", progress=False)
    monkeypatch.setattr(PolicyActor, "act_natively", lambda *_: False)
    single = msrl_core.train(config, out=tmp_path / "single", progress=False)
    assert results and all(results)
    np.testing.assert_equal(native.episodes, single.episodes)
    for part in ("policy", "training"):
        np.testing.assert_equal(*(run.checkpoints.find("last").read(part) for run in (native, single)))


class Lives(Environment):
    """Pays 5 a step, and loses a life at the second of four."""

    observation_space, action_space = Space((), np.int32, 0, 5), Space((), np.int32, 0, 2)

    def __init__(self, params, env_id=0):
        pass

    def reset(self):
        self.time = 0
        return 0

    def step(self, action):
        self.time += 1
        return Step(self.time, 5.0, done=self.time == 4, terminated=self.time % 2 == 0)


@pytest.mark.parametrize("algorithm", [{"type": "ppo"}, {"type": "dqn", "n_step": 3, "learning_starts": 100}])
def test_values_are_of_clipped_rewards_within_a_life_and_returns_are_true(tmp_path, algorithm):
    settings = {"gamma": 1.0, "clip_rewards": True, "learning_rate": 3e-3}
    config = {"algorithm": algorithm | settings, "env": Lives, "steps": 4000, "eval": {"every": 0}}
    run = msrl_core.train(config, out=tmp_path, progress=False)
    np.testing.assert_allclose(msrl_core.load(run).value(np.arange(4, dtype=np.int32)), [2, 1, 2, 1], atol=0.2)
    assert set(run.episodes["return"]) == {20} and set(run.episodes["length"]) == {4}

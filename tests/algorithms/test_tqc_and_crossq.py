"""TQC and CrossQ start from data, and can be compressed."""

import numpy as np
import pytest
from mindspore import nn, ops

import msrl_compress
import msrl_core
from msrl_core import InputError
from msrl_core.testing.tasks import Aim
from msrl_data import record

pytestmark = pytest.mark.slow
CUES = np.arange(3, dtype=np.int32)
SMALL = {"hidden": [32], "batch_size": 64, "learning_starts": 200, "gamma": 0.5, "temperature": 0.05}
SMALL |= {"learning_rate": {"start": 5e-3}}


@pytest.fixture(params=[{"type": "tqc", "critics": 3, "quantiles": 8}, {"type": "crossq"}], ids=["tqc", "crossq"])
def algorithm(request):
    return SMALL | request.param


def train(out, algorithm, env, steps, **more):
    config = {"algorithm": algorithm, "env": env, "steps": steps, "eval.every": 0, **more}
    run = msrl_core.train(config, out=out, progress=False)
    assert run.summary["engine"] == "cpu"
    return run


class Joint(nn.Cell):
    def __init__(self, space, action_space):
        super().__init__()
        self.layer = nn.Dense(3 + action_space.shape[0], 32)

    def construct(self, cue, action):
        return ops.relu(self.layer(ops.concat((cue, action), 1)))


def test_they_learn_from_demonstrations_with_a_users_critic_and_can_be_compressed(tmp_path, algorithm):
    data = record("random", Aim, progress=False)
    settings = {"critic_network": Joint, "n_step": 1, "layer_norm": False}  # which would stop distill
    run = train(tmp_path / "run", algorithm | settings, Aim, 2000, data=data)
    chain = [{"type": "distill", "width": 8, "steps": 500}, "quantize"]
    msrl_compress.compress(run, chain, out=tmp_path / "small", states=200, episodes=2)
    for each in (run, tmp_path / "small"):
        np.testing.assert_allclose(msrl_core.load(each).predict(CUES).ravel(), [3, 4, 5], atol=0.3)


def test_they_take_over_a_clone(tmp_path, algorithm):
    data = record("random", Aim, progress=False)
    clone = train(tmp_path / "clone", {"type": "bc", "hidden": [32]}, Aim, None, data=data, updates=50)
    tuned = train(tmp_path / "tuned", algorithm | {"learning_rate": 0}, Aim, 300, init_from=clone)
    np.testing.assert_allclose(*(msrl_core.load(run).predict(CUES) for run in (tuned, clone)), atol=1e-3)


def test_crossq_refuses_tau(tmp_path):
    with pytest.raises(InputError, match="tau"):
        train(tmp_path, {"type": "crossq", "tau": 0.1}, Aim, 10)

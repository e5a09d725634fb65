"""C51, QR-DQN, Rainbow and PQN with what other packages add: goals, demonstrations, export and compression."""

import numpy as np
import pytest

import msrl_compress
import msrl_core
from benchmarks.hindsight.tasks import BitFlipping
from msrl_core.testing.tasks import MaskedMatch, Match

pytestmark = pytest.mark.slow

SMALL = {"hidden": [32], "learning_rate": 5e-3, "gamma": 0.5}
REPLAY = SMALL | {"learning_starts": 100, "target_every": 50, "atoms": 11}
RAINBOW = REPLAY | {"type": "c51", "noisy": True, "epsilon": 0, "dueling": True, "n_step": 2, "prioritized": True}


def train(out, algorithm, env, steps, **rest):
    config = {"algorithm": algorithm, "env": env, "steps": steps, "eval.every": 0, **rest}
    run = msrl_core.train(config, out=out / "run", progress=False)
    assert run.summary["engine"] == "cpu"
    return run


@pytest.mark.parametrize(
    "algorithm", [RAINBOW, REPLAY | {"type": "qr-dqn"}, SMALL | {"type": "pqn", "rollout": 4}], ids=lambda a: a["type"]
)
def test_a_trained_agent_is_exported_and_compressed(tmp_path, algorithm):
    run = train(tmp_path, algorithm, MaskedMatch, 2000)
    for name in ("policy.onnx", "policy.h"):
        assert msrl_compress.export(run, tmp_path / name, states=16).agreement == 1
    by = "magnitude" if algorithm["type"] == "pqn" else "units"  # layer normalisation ties a layer's units together
    methods = [{"type": "prune", "by": by, "amount": 0.25, "steps": 50}, "quantize"]
    small = msrl_compress.compress(run, methods, states=200, episodes=4)
    assert (small.before.mean_return, small.after.mean_return) == (4, 4)


def test_rainbow_learns_from_goals_in_hindsight(tmp_path):
    algorithm = RAINBOW | {"hindsight": True, "hidden": [64], "n_step": 1, "gamma": 0.9, "target_every": 100}
    run = train(tmp_path, algorithm, {"type": BitFlipping, "kwargs": {"bits": 6}}, 6000, log_info=["is_success"])
    assert msrl_core.evaluate(run, episodes=50).info["is_success"] >= 0.9


def test_c51_widens_its_support_for_a_reward_that_only_demonstrations_show(tmp_path):
    logs = {"observation": [0, 0], "action": [7, 7], "reward": [50, 50], "episode": [0, 1], "terminated": [1, 1]}
    agent = msrl_core.load(train(tmp_path, REPLAY | {"type": "c51"}, Match, 1500, data={"path": logs}))
    assert agent.predict(0) == 7
    assert np.max(agent.q_values(0)) > 30

"""A run with `init_from` goes on from the policy that it was given."""

import json
import operator
from pathlib import Path

import numpy as np
import pytest

import msrl_core
from msrl_core.testing.tasks import Aim, Match

SAMPLES = Path(__file__).parents[1] / "durability" / "samples" / "format-1"


def train(out, algorithm, env, steps, **more):
    config = {"algorithm": algorithm, "env": env, "steps": steps, "eval.every": 0, **more}
    return msrl_core.train(config, out=out, progress=False)


def test_warm_up_and_exploration_begin_from_the_loaded_policy(tmp_path):
    dqn = {"type": "dqn", "hidden": [16], "learning_rate": 3e-3, "learning_starts": 400, "gamma": 0}
    source = train(tmp_path / "source", dqn, Match, 1500)
    assert source.episodes["return"][:100].mean() < 2
    assert train(tmp_path / "tuned", dqn, Match, 400, init_from=source).episodes["return"].mean() > 3.6
    asked = train(tmp_path / "asked", dqn | {"warm_up": "random"}, Match, 400, init_from=source)
    assert asked.episodes["return"].mean() < 2


def test_a_given_log_std_replaces_the_learned_one(tmp_path):
    def log_std(name, settings, **more):
        ppo = {"type": "ppo", "hidden": [], "rollout": 4, "learning_rate": 0, **settings}
        policy = train(tmp_path / name, ppo, Aim, 32, **more).checkpoints.find("last").read("policy")
        return policy["weights/actions.log_std"].item()

    assert log_std("source", {"log_std": -2}) == -2
    assert log_std("kept", {}, init_from=tmp_path / "source") == -2
    assert log_std("given", {"log_std": 0}, init_from=tmp_path / "source") == 0


@pytest.mark.parametrize("name", ["dqn", "image", "q-learning"])
def test_a_run_stored_with_other_defaults_is_a_start(tmp_path, monkeypatch, name):
    monkeypatch.syspath_prepend(SAMPLES.parent)
    source = msrl_core.Run(SAMPLES / name)
    algorithm = {
        key: value for key, value in source.config["algorithm"].items() if key in ("type", "hidden", "baseline")
    }
    run = train(tmp_path, algorithm | {"learning_rate": 0}, source.config["env"], 16, init_from=source)
    seen = json.loads((source.directory / "expected.json").read_text())["observations"]
    ask = operator.methodcaller("probabilities" if name == "image" else "value", seen)
    np.testing.assert_allclose(ask(msrl_core.load(run)), ask(msrl_core.load(source)), atol=0.01)

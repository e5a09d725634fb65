import json
import subprocess
import sys

import numpy as np
import pytest

import msrl_core
from msrl_core.utils.callback import Callback
from msrl_evaluation.agents import live_agent

SHORT = {
    "dqn": {"algorithm": {"type": "dqn", "learning_starts": 90, "hidden": [16]}, "env": "gym:CartPole-v1"},
    "ppo": {"algorithm": {"type": "ppo", "rollout": 8, "epochs": 2, "hidden": [16]}, "env": "Pendulum-v1"},
}


def weights(tmp_path, name, label, **overrides):
    config = SHORT[name] | {"steps": 130, "preset": False, "eval": {"every": 0}}
    run = msrl_core.train(config, overrides, out=tmp_path / label, progress=False)
    assert run.summary["updates"] >= 4
    return np.concatenate([array.ravel() for array in run.checkpoints.find("last").read("policy").values()])


@pytest.mark.parametrize("name", SHORT)
def test_the_seed_decides_the_weights_and_the_engine_does_not(tmp_path, name):
    first = weights(tmp_path, name, "first")
    np.testing.assert_array_equal(weights(tmp_path, name, "again"), first)
    assert not np.allclose(weights(tmp_path, name, "other", seed=1), first, atol=0.01)
    for engine in ("eager", "mindspore"):
        np.testing.assert_allclose(weights(tmp_path, name, engine, engine=engine), first, rtol=1e-3, atol=2e-4)


def test_another_process_finds_every_graph_in_the_cache_and_acts_alike_with_the_saved_normaliser(tmp_path):
    observations = np.random.default_rng(0).normal(size=(5, 3)).round(3).tolist()

    class Live(Callback):
        def end(self, params):
            self.actions = live_agent(params.trainer.msrl).predict(observations).tolist()

    live = Live()
    config = SHORT["ppo"] | {"steps": 2000, "eval.every": 500, "preset": False}
    run = msrl_core.train(config, out=tmp_path / "run", callbacks=[live], progress=False)
    assert run.checkpoints.find("last").read("policy")["observations/0/count"] == 2000  # none from evaluation
    script = (
        "import msrl_core, msrl_engine_mindspore.graph_engine as engine; del engine.export_model\n"
        f"assert msrl_core.train({config}, progress=False).summary['engine'] == 'cpu'\n"
        f"print(msrl_core.load('run', checkpoint='last').predict({observations}).tolist())"
    )
    printed = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True).stdout
    assert json.loads(printed) == live.actions


@pytest.mark.parametrize(("name", "steps"), [("a2c", 100), ("pg", 500)])
def test_the_error_of_mindspores_tanh_does_not_cost_an_update_its_engine(tmp_path, name, steps):
    config = {"algorithm": name, "env": "CartPole-v1", "steps": steps, "eval": {"every": 0}}
    summary = msrl_core.train(config, out=tmp_path, progress=False).summary
    assert summary["updates"] and summary["engine"] == "cpu"

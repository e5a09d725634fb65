import pytest

import msrl_core


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """Nothing leaves the machine, and nothing is written outside the test's folder."""
    monkeypatch.chdir(tmp_path)
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "WANDB_PROJECT", "WANDB_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_MODE", "offline")
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "wandb-home"))


@pytest.fixture
def train():
    def train(*callbacks, named=()):
        config = {"algorithm": "q-learning", "env": "FrozenLake-v1", "steps": 2000, "callbacks": named}
        every = {"eval.every": 500, "checkpoint.every": 1000}
        return msrl_core.train(config, every, out="runs/lake", callbacks=callbacks, progress=False)

    return train

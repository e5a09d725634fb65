import json

import pytest
from matplotlib.figure import Figure


@pytest.fixture
def axes():
    return Figure().add_subplot()


@pytest.fixture
def write_run(tmp_path, monkeypatch):
    """Writes a run whose episodes last 10 steps each, under the working directory."""
    monkeypatch.chdir(tmp_path)

    def write(name="run", returns=(), metrics=(), env="CartPole-v1", env_config=None):
        run = tmp_path / name
        run.mkdir(parents=True)
        config = {"algorithm": {"type": "dqn"}, "env": {"type": env}, "recorded": {"env_config": env_config or {}}}
        (run / "config.json").write_text(json.dumps(config))
        episodes = "".join(f"{10 * (index + 1)},{value},10\n" for index, value in enumerate(returns))
        (run / "episodes.csv").write_text(f"step,return,length\n{episodes}")
        rows = "".join(f"{step},{key},{value}\n" for step, key, value in metrics)
        (run / "metrics.csv").write_text(f"step,name,value\n{rows}")
        return run

    return write

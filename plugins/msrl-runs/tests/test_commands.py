import json
import os
import subprocess
import sys

import pytest

from msrl_core import Run


def command(folder, line, **environment):
    """Run msrl as a user would: in a new process, with none of this one's MindSpore settings."""
    inherited = {key: value for key, value in os.environ.items() if key not in ("GLOG_v", "MS_OM_PATH")}
    arguments = [sys.executable, "-m", "msrl_core", *line.split()]
    return subprocess.run(
        arguments, cwd=folder, env=inherited | environment, capture_output=True, text=True, check=True
    )


def test_a_run_is_quiet_tidy_and_can_be_scored(tmp_path):
    from msrl_cache.store import cache_directory

    home, work = tmp_path / "home", tmp_path / "work"
    home.mkdir(), work.mkdir()
    places = {"HOME": str(home), "TMPDIR": str(home), "MSRL_CACHE_DIR": str(cache_directory())}
    trained = command(work, "train ppo CartPole-v1 steps=20000 --out first", **places)
    assert "Trained for 20,000 steps" in trained.stdout
    lines = [line for line in trained.stderr.splitlines() if not line.startswith("Compiling kernels")]
    assert lines[0] == "Training ppo on CartPole-v1 in first" and lines[-1].startswith("100%  20,000 steps")
    assert all("% " in line for line in lines[1:])
    assert not list(home.iterdir()) and [path.name for path in work.iterdir()] == ["first"]

    run = Run(work / "first")
    left = {path.name for path in run.directory.iterdir()} - {".lock"}
    assert left == {
        "config.json",
        "episodes.csv",
        "metrics.csv",
        "summary.json",
        "checkpoints",
        "curve.png",
        "tensorboard",
    }
    assert (run.summary["steps"], run.summary["updates"], run.summary["engine"]) == (20_000, 78 * 20, "cpu")
    assert (run.episodes["return"] == run.episodes["length"]).all()
    assert run.metrics["eval/mean_return"][:, 0].tolist() == list(range(1000, 20_001, 1000))
    assert {"mindspore", "msrl-core", "msrl-algos-ac"} <= run.config["recorded"]["versions"].keys()

    score = json.loads(command(work, "eval first --episodes 7 --json").stdout)
    assert score["returns"] == score["lengths"] and len(score["returns"]) == 7
    assert score["mean_return"] == pytest.approx(sum(score["returns"]) / 7) and score["mean_return"] > 150


@pytest.mark.parametrize("line", ["--help", "list", "plugins", "describe ppo"])
def test_looking_around_imports_nothing_heavy(tmp_path, line):
    imports = command(tmp_path, line, PYTHONPROFILEIMPORTTIME="1").stderr
    modules = {row.rpartition("|")[2].strip() for row in imports.splitlines()}
    assert "pluggy" in modules and not modules & {"mindspore", "numba", "gymnasium", "matplotlib"}
    assert "numpy" not in modules or line.startswith("describe")  # a plugin's __init__ must stay light


def test_describe_shows_what_a_run_then_uses(msrl, tmp_path):
    _, text, _ = msrl("describe sarsa CliffWalking-v1 episodes=20")
    assert "its tuned preset" in text and "algorithm.gamma = 0.9\n" in text
    (tmp_path / "described.json").write_text(msrl("describe sarsa CliffWalking-v1 episodes=20 --json")[1])
    assert msrl("train described.json --out a")[0] == msrl("train a/config.json --out b")[0] == 0
    assert Run("a").config == json.loads((tmp_path / "described.json").read_text()) | {
        "recorded": Run("b").config["recorded"]
    }
    assert (tmp_path / "a/episodes.csv").read_text() == (tmp_path / "b/episodes.csv").read_text()
    assert len(Run("a").episodes["step"]) == 20


def test_describe_shows_an_environments_spaces(msrl):
    assert "action: Space(discrete, shape=(), int32, low=0, high=3 exclusive)" in msrl("describe gym:Acrobot-v1")[1]


def test_runs_without_a_name_never_share_a_directory(msrl, tmp_path):
    for _ in range(3):
        assert msrl("train sarsa CliffWalking-v1 episodes=1")[0] == 0
    assert len(list((tmp_path / "runs").iterdir())) == 3


def test_a_module_in_the_working_directory_is_found(msrl, tmp_path):
    (tmp_path / "toy_task.py").write_text("from msrl_core.testing.tasks import Match\nclass Mine(Match): pass")
    assert msrl("train q-learning toy_task:Mine steps=2000 --out run")[0] == 0
    assert msrl("eval run")[1].startswith("Mean return 4.00 over 10 episodes")

"""Kills training at random moments, resumes it, and compares what is left with a run that was never stopped."""

import collections
import contextlib
import json
import random
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import msrl_core
from benchmarks.durability.figures import Figure
from msrl_core import InputError, Run

# Checkpoints are so frequent that many kills land in the middle of one.
TABULAR = {
    "algorithm": "q-learning",
    "env": "FrozenLake-v1",
    "steps": 60_000,
    "eval": {"every": 700},
    "checkpoint": {"every": 1000, "keep": 2},
}
DQN = {
    "algorithm": {"type": "dqn", "hidden": [16], "buffer_size": 5000, "learning_starts": 200},
    "env": "CartPole-v1",
    "preset": False,
    "steps": 30_000,
    "eval": {"every": 700, "episodes": 2},
    "checkpoint": {"every": 1000, "keep": 2},
}
_SECONDS_TO_START = 300


def measure(folder: Path, count: int) -> list[Figure]:
    """Kill `count` times, one in twenty of them with DQN. A fault raises `AssertionError`."""
    figures = []
    for name, config, kills in (("q-learning", TABULAR, count - count // 20), ("dqn", DQN, count // 20)):
        if kills:
            moments = kill_and_resume(folder / name, config, kills)
            result = ", ".join(f"{number} {moment}" for moment, number in moments.most_common())
            figures.append(Figure(f"{kills} kills of {name}", f"Nothing lost: {result}", "Nothing lost", True))
    return figures


def kill_and_resume(folder: Path, config: dict[str, Any], kills: int) -> collections.Counter[str]:
    """Kill one run again and again until it is finished, then the next. Return when the kills came."""
    straight = msrl_core.train(config, out=folder / "straight", progress=False)
    (source := folder / "config.json").write_text(json.dumps(config))
    generator, moments, finished = random.Random(0), collections.Counter[str](), 0
    for left in reversed(range(kills)):
        run = Run(folder / f"killed-{finished}")
        begun = (run.directory / "config.json").exists()
        words = ["--resume", run.directory] if begun else [source, "--out", run.directory]
        # Squaring favours the first moments, when the directory is being made or rewound.
        seen = _train_and_kill(run, words, generator.random() ** 2 * straight.summary["train_seconds"] / 2)
        moments[_moment(run, config["steps"])] += 1
        _check_killed(run, straight, seen)
        if _last_step(run) >= config["steps"] or not left:
            _finish(run, config)
            _check_finished(run, straight)
            finished += 1
    return moments


def _train_and_kill(run: Run, words: list[Any], seconds: float) -> int:
    """Kill it that long after it has taken the directory. Return the step of the last checkpoint seen before."""
    before, deadline = _touched(run), time.monotonic() + _SECONDS_TO_START
    command = [sys.executable, "-m", "msrl_core", "train", "--quiet", *words]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            while _touched(run) == before and process.poll() is None:
                assert time.monotonic() < deadline, "Training did not start."
                time.sleep(0.002)
            time.sleep(seconds)
            seen = _last_step(run)
        finally:
            process.kill()
        errors = process.communicate()[1]
    assert process.returncode <= 0, errors
    return seen


def _touched(run: Run) -> int | None:
    """A new run makes its directory first, and a resumed one replaces its config."""
    config = run.directory / "config.json"
    return config.stat().st_mtime_ns if config.exists() else 0 if run.directory.exists() else None


def _last_step(run: Run) -> int:
    return max((checkpoint.steps for checkpoint in run.checkpoints.all("step")), default=0)


def _moment(run: Run, budget: int) -> str:
    if (run.checkpoints.folder / ".draft").exists():
        return "while saving"
    steps = _last_step(run)
    return "before the first checkpoint" if not steps else "after the last" if steps >= budget else "between saves"


def _check_killed(run: Run, straight: Run, seen: int) -> None:
    assert _last_step(run) >= seen, f"The checkpoint at step {seen} is lost."
    for checkpoint in run.checkpoints.all("step") + run.checkpoints.all("best"):
        for part in checkpoint.manifest["parts"]:
            checkpoint.read(part)
    for last in run.checkpoints.all("step")[-1:]:
        noted = last.manifest
        logs = {name: (run.directory / name).read_bytes()[:size] for name, size in noted["log_bytes"].items()}
        for name, text in logs.items():
            assert len(text) == noted["log_bytes"][name] and text.endswith(b"\n"), f"{name} is cut short."
        assert logs["episodes.csv"].count(b"\n") - 1 == noted["episodes"], "The episodes do not add up."
        assert (straight.directory / "episodes.csv").read_bytes().startswith(logs["episodes.csv"])


def _finish(run: Run, config: dict[str, Any]) -> None:
    if not (run.directory / "config.json").exists():
        msrl_core.train(config, out=run, progress=False)
        return
    with contextlib.suppress(InputError) if _last_step(run) >= config["steps"] else contextlib.nullcontext():
        msrl_core.resume(run, progress=False)


def _check_finished(run: Run, straight: Run) -> None:
    np.testing.assert_equal(run.episodes, straight.episodes)
    np.testing.assert_equal(run.metrics["eval/mean_return"], straight.metrics["eval/mean_return"])
    np.testing.assert_equal(run.summary | {"train_seconds": 0}, straight.summary | {"train_seconds": 0})
    for which, part in (("last", "policy"), ("last", "training"), ("best", "policy")):
        np.testing.assert_equal(run.checkpoints.find(which).read(part), straight.checkpoints.find(which).read(part))

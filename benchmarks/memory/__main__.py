"""Trains PPO with an LSTM on two POPGym tasks, beside SB3-Contrib's RecurrentPPO with the same settings."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import msrl_core
from benchmarks.speed import peers
from scripts.reference import markdown_table

TASKS = ("RepeatPreviousEasy", "PositionOnlyCartPoleEasy")
EPISODES = 100
ALGORITHM = {
    "type": "ppo",
    "memory": {"type": "lstm", "width": 64},
    "hidden": [64],
    "rollout": 128,
    "batch_size": 256,
    "epochs": 4,
    "learning_rate": 1e-3,
}


def ours(config: dict[str, Any]) -> tuple[float, float]:
    """Return the score of the last policy, and the seconds that it took to build and train."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        run = msrl_core.train(config, {"eval.every": 0}, out=folder, progress=False)
        seconds = time.perf_counter() - start
        return msrl_core.evaluate(run, episodes=EPISODES, checkpoint="last", seed=10_000).mean_return, seconds


def theirs(config: dict[str, Any], python: Path) -> tuple[float, float]:
    """As `ours`."""
    command: list[Any] = [python, Path(__file__).with_name("peer.py"), json.dumps(config | {"episodes": EPISODES})]
    score, seconds = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])
    return score, seconds


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.memory", description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--seeds", type=int, default=3)
    peers.add_folder_option(parser)
    options = parser.parse_args()
    os.environ["MSRL_THREADS"] = "1"
    python, rows = peers.interpreter("sb3", options.peers_dir), []
    for task in TASKS:
        env = {"type": f"gym:popgym:popgym-{task}-v0", "number": 8}
        configs = [
            {"algorithm": ALGORITHM, "env": env, "steps": options.steps, "seed": s} for s in range(options.seeds)
        ]
        pairs = [(ours(config), theirs(config, python)) for config in configs]
        for name, results in zip(("msrl", "RecurrentPPO"), zip(*pairs, strict=True), strict=True):
            scores, seconds = zip(*results, strict=True)
            each = ", ".join(f"{score:.2f}" for score in scores)
            rows.append((task, name, f"{statistics.median(scores):.2f}", each, f"{statistics.median(seconds):.0f}"))
    print(markdown_table(("Task", "Trainer", "Median return", "Each seed", "Seconds"), rows))


if __name__ == "__main__":
    main()

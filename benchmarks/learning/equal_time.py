"""Trains each algorithm on Hopper for the same CPU time, and prints its return against that time."""

import argparse
import json
import os
import shutil
import statistics
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import msrl_core
from benchmarks.speed import table
from msrl_core import Run
from msrl_core.utils.callback import Callback, CallbackParam
from msrl_runs.directory import write_json

ENV = "Hopper-v5"
PARTS = 4
_AS_TQC = {"hidden": [64, 64], "batch_size": 128, "train_every": 2, "policy_delay": 2, "n_step": 10, "tau": 0.1}
CONTESTANTS: dict[str, dict[str, Any]] = {
    "ppo": {"type": "ppo"},
    "sac": {"type": "sac"},
    "sac-small": {"type": "sac", "learning_rate": {"start": 1.5e-3}, "learning_starts": 2000, **_AS_TQC},
    "tqc": {"type": "tqc"},
    "crossq": {"type": "crossq"},
}
"""Each has its preset. SAC's has large networks, so it also competes with the settings of TQC's."""


class Stopwatch(Callback):
    """Notes the steps taken by each CPU time, and stops at `seconds`. It starts once the first update is compiled."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.times: list[float] = []
        self.steps: list[int] = []

    def iteration_end(self, params: CallbackParam) -> None:
        if params.updates:
            self.times.append(time.process_time())
            self.steps.append(params.total_steps)
            if self.times[-1] - self.times[0] >= self.seconds:
                params.stop()


def measure(algorithm: Mapping[str, Any], seed: int, seconds: float, run: Run) -> dict[str, Any]:
    """Return one run's figures. If `run` holds them already, they are used as they are."""
    record = run.directory / "figures.json"
    if not record.exists():
        shutil.rmtree(run, ignore_errors=True)  # it did not finish
        watch, config = Stopwatch(seconds), {"algorithm": algorithm, "env": ENV, "seed": seed, "eval.every": 0}
        msrl_core.train(config, out=run, callbacks=[watch], progress=False)
        episodes = run.episodes
        ends = np.interp(episodes["step"], watch.steps, np.subtract(watch.times, watch.times[0]), left=-1)
        parts = np.floor(ends / seconds * PARTS)
        figures = {
            "curve": [float(episodes["return"][parts == part].mean()) for part in range(PARTS)],
            "score": msrl_core.evaluate(run, episodes=10, checkpoint="last", seed=seed).mean_return,
            "steps": watch.steps[-1],
        }
        write_json(run, record.name, figures)
    print(f"{run.directory}: {record.read_text()}", file=sys.stderr)
    return json.loads(record.read_bytes())


def report(results: Mapping[str, Sequence[Mapping[str, Any]]], seconds: float) -> Iterator[str]:
    """Yield a table of medians: the training return in each part of the time, and the last policy's score."""
    spans = [f"{seconds * part / PARTS:g} to {seconds * (part + 1) / PARTS:g} s" for part in range(PARTS)]
    yield table.header(["Algorithm"], [*spans, "Last policy", "Its seeds, from 0", "Steps"])
    for name, runs in results.items():
        curve, scores = np.median([run["curve"] for run in runs], 0), [run["score"] for run in runs]
        yield table.row(
            f"`{name}`",
            *(f"{value:,.0f}" for value in curve),
            f"**{statistics.median(scores):,.0f}**",
            "; ".join(f"{score:,.0f}" for score in scores),
            f"{round(statistics.median(run['steps'] for run in runs), -3):,.0f}",
        )


def main() -> None:
    os.environ["MSRL_THREADS"] = "1"  # a waiting thread spins, which would count as CPU time
    parser = argparse.ArgumentParser(prog="python -m benchmarks.learning.equal_time", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="ALGORITHM", help=f"any of {', '.join(CONTESTANTS)} (default: all)")
    add("--seconds", type=float, default=600, help="the CPU time of each run (default: 600)")
    add("--seeds", type=int, default=5, help="how many seeds, from 0 (default: 5)")
    add("--out", type=Path, default=Path("runs/equal-time"), help="where runs are kept, and reused from")
    options = parser.parse_args()
    if not set(options.names) <= CONTESTANTS.keys() or options.seeds < 1 or not options.seconds >= 10:
        parser.error(f"choose from {', '.join(CONTESTANTS)}, with at least 1 seed and 10 seconds")
    results: dict[str, list[dict[str, Any]]] = {name: [] for name in options.names or CONTESTANTS}
    for seed in range(options.seeds):
        for name, runs in results.items():
            run = Run(options.out / f"{name}-{options.seconds:g}s" / f"seed-{seed}")
            runs.append(measure(CONTESTANTS[name], seed, options.seconds, run))
    print(*report(results, options.seconds), sep="\n")


if __name__ == "__main__":
    main()

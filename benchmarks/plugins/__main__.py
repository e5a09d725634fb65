"""Measure `msrl list`, and the algorithm in examples/munchausen: its time for an update, and what it learns."""

import argparse
import math
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import msrl_core
from benchmarks.durability.figures import Figure
from benchmarks.speed import processes, table
from benchmarks.speed.contestants import ours
from benchmarks.speed.contestants.protocol import Clock, Job
from benchmarks.speed.workloads import Workload
from msrl_core.discovery import installed_plugins
from scripts.packages import PLUGINS, ROOT

EXAMPLE = "msrl_munchausen.algorithm:Munchausen"
UPDATES_A_STEP = 16
"""So many that acting takes next to none of the time."""


def listing(repeats: int) -> Iterator[Figure]:
    """Time both commands in fresh processes, in turn."""
    loaded = len(PLUGINS.keys() & {plugin.package for plugin in installed_plugins() if not plugin.failure})
    pairs = [(_process_seconds("-m", "msrl_core", "list"), processes.import_seconds()) for _ in range(repeats)]
    lists, imports = map(min, zip(*pairs, strict=True))
    yield Figure(
        f"`msrl list` with {loaded} of {len(PLUGINS)} plugins, over `import mindspore`",
        f"{lists:.2f} s / {imports:.2f} s = {lists / imports:.2f}",
        "under 0.25",
        lists < imports / 4 and loaded == len(PLUGINS),
    )


def updates(repeats: int) -> Iterator[Figure]:
    """Time both algorithms with the same settings, in turn."""
    for width in (64, 256):
        pairs = [(_update_seconds(EXAMPLE, width), _update_seconds("dqn", width)) for _ in range(repeats)]
        theirs, built_in = map(min, zip(*pairs, strict=True))
        yield Figure(
            f"An update of m-dqn over one of dqn, {width}-{width} network",
            f"{theirs * 1e6:.0f} µs / {built_in * 1e6:.0f} µs = {theirs / built_in:.2f}",
            "at most 2",
            theirs <= 2 * built_in,
        )


def learning(seeds: int) -> Iterator[Figure]:
    """Train with the defaults, and score on other episodes than those that chose the best checkpoint."""
    for seed in range(seeds):
        run = msrl_core.train({"algorithm": EXAMPLE, "env": "CartPole-v1", "seed": seed}, progress=False)
        score, engine = msrl_core.evaluate(run, episodes=100).mean_return, run.summary["engine"]
        name = f"m-dqn on CartPole-v1, seed {seed}, 100 episodes"
        yield Figure(name, f"{score:.1f} on {engine}", "at least 475 on cpu", score >= 475 and engine == "cpu")


def _process_seconds(*arguments: str) -> float:
    start = time.perf_counter()
    processes.launch([sys.executable, *arguments], ".", {})
    return time.perf_counter() - start


def _update_seconds(algorithm: str, width: int) -> float:
    config: dict[str, Any] = Workload("dqn").config | {"engine": "cpu"}
    config["algorithm"] |= {"type": algorithm, "hidden": [width, width], "gradient_steps": UPDATES_A_STEP}
    os.chdir(tempfile.mkdtemp(dir="."))
    ours.train(Job(config, config["algorithm"]["learning_starts"] + 1000), clock := Clock(math.inf, settling=0))
    os.chdir("..")
    assert clock.start is not None
    return (clock.end[2] - clock.start[2]) / (clock.end[1] - clock.start[1])


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.plugins", description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="timings to take the least of, and seeds (default: 5)")
    repeats, missed = parser.parse_args().repeats, False
    if repeats < 1:
        parser.error("--repeats must be at least 1")
    sys.path.append(str(ROOT / "examples/munchausen"))
    print(f"{table.machine()}\n\n| Measurement | Result | Target | Met |\n|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory(prefix="msrl-plugins-") as folder:
        os.chdir(folder)
        for measure in (listing, updates, learning):
            for row in measure(repeats):
                print(f"| {row.name} | {row.result} | {row.target} | {'yes' if row.met else 'no'} |", flush=True)
                missed |= not row.met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

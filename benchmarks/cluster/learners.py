"""Time two learners beside one, with a core each; time the sum of their gradients; and project from both."""

import argparse
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.speed import processes, table
from benchmarks.speed.contestants.protocol import Job, Result
from benchmarks.speed.workloads import Workload
from msrl_deploy_ray.cluster import node_address
from msrl_deploy_ray.mesh import Mesh
from msrl_deploy_ray.settings import RaySettings
from msrl_deploy_ray.workers import WorkerGroup
from scripts.reference import DOCS, fill, markdown_table

TARGET = 1.6
LATENCY, BYTES_A_SECOND = 50e-6, 1.25e9
"""The network that the projection assumes: one way, and 10 Gbit/s."""
SIZES = {"a step": 100, "64-64 networks": 37_000, "256-256 networks": 540_000, "the Atari network": 6_750_000}
_TWO = ("deploy.type=MultiLearnerDP", "deploy.worker_num=2")
_SECRET = bytes(32)


class Case(NamedTuple):
    """A workload with 256-256 networks. `messages` are the bytes of each sum in an update."""

    workload: str
    overrides: tuple[str, ...]
    steps: int
    messages: tuple[int, ...]


def _ppo(batch: int, epochs: int = 4) -> Case:
    settings = "algorithm.hidden=[256,256]", f"algorithm.batch_size={batch}", "env.number=32"
    return Case("ppo", (*settings, f"algorithm.epochs={epochs}"), 80 // epochs * 4096, (540_000,))


def _sac(batch: int, steps: int) -> Case:
    settings = f"algorithm.batch_size={batch}", "env.number=4", "algorithm.train_every=4"
    return Case("sac", settings, steps, (540_000, 270_000))


CASES = {
    "PPO, 256 rows": _ppo(256),
    "PPO, 1,024 rows": _ppo(1024),
    "PPO, 1,024 rows, 10 epochs": _ppo(1024, 10),
    "SAC, 256 rows": _sac(256, 3172),
    "SAC, 1,024 rows": _sac(1024, 1128),
}


class Adder:
    """The second of two learners, which only adds up."""

    def listen(self, first: str) -> str:
        self._mesh = Mesh(1, node_address(), _SECRET)
        self._mesh.connect([first, self._mesh.address])
        return self._mesh.address

    def add(self, size: int, times: int) -> None:
        _time_sums(self._mesh, size, times)

    def echo(self, data: bytes) -> bytes:
        return data

    def close(self) -> None:
        self._mesh.close()


def measure_sums() -> dict[int, tuple[float, float]]:
    """Return for each size the seconds of a sum between two processes, and of a round trip through Ray."""
    workers, seconds = WorkerGroup(RaySettings(worker_num=1), [Adder]), {}
    mesh = Mesh(0, node_address(), _SECRET)
    try:
        mesh.connect([mesh.address, *workers.call("listen", mesh.address)])
        for size in SIZES.values():
            times = min(500, 200_000_000 // size)
            asked = workers.ask(0, "add", size, times)
            summing = _time_sums(mesh, size, times)
            workers.gather("add", [asked])
            began = time.perf_counter()
            for _ in range(30):
                workers.call("echo", bytes(size))
            seconds[size] = summing, (time.perf_counter() - began) / 30
    finally:
        mesh.close()
        workers.close()
    return seconds


def sum_seconds(size: int, machines: int, message: float, byte: float) -> float:
    """Project the time of a sum in two rounds, in each of which a learner sends every other one slice.

    Args:
        message, byte: A learner's seconds to send and receive one. The network's time for a byte overlaps with that.
    """
    return 2 * (LATENCY + (machines - 1) * (message + size / machines * max(byte, 1 / BYTES_A_SECOND)))


def tables(results: Mapping[str, tuple[Result, Result]], sums: Mapping[int, tuple[float, float]]) -> dict[str, str]:
    """Return the tables by the names of their places in the docs."""
    message = sums[min(sums)][0]
    byte = (sums[SIZES["256-256 networks"]][0] - message) / SIZES["256-256 networks"]
    rows = []
    for name, (one, two) in results.items():
        alone, shared = one.seconds / one.updates, two.seconds / two.updates
        sizes = CASES[name].messages
        unsplit = min(max(2 * (shared - sum(message + byte * size for size in sizes)) - alone, 0), alone)
        projected = (
            alone / (unsplit + (alone - unsplit) / n + sum(sum_seconds(size, n, message, byte) for size in sizes))
            for n in (8, 64)
        )
        measured = f"{alone * 1e3:.1f}", f"{one.rate:,.0f}", f"{two.rate:,.0f}", f"**{two.rate / one.rate:.2f}**"
        rows.append((name, *measured, *(f"{ratio:.1f}" for ratio in projected)))
    header = "Update", "One learner, ms", "One, steps/s", "Two, steps/s", "Ratio", "Model: 8", "Model: 64"
    costs = [
        (
            f"{size:,}",
            like,
            *(f"{each * 1e3:.2f}" for each in sums[size]),
            *(f"{sum_seconds(size, n, message, byte) * n / (n - 1) * 1e3:.1f}" for n in (8, 64)),
        )
        for like, size in SIZES.items()
    ]
    columns = "Bytes", "As for", "A sum of two, ms", "Through Ray, ms", "Model: 8 pay above, ms", "64 pay above, ms"
    return {
        "learners": f"{markdown_table(header, rows)}\n\nMeasured on {table.machine()}.",
        "sums": markdown_table(columns, costs),
    }


def _time_sums(mesh: Mesh, size: int, times: int) -> float:
    values, seconds = np.zeros(size // 4, np.float32), []
    for _ in range(times):
        began = time.perf_counter()
        mesh.all_reduce(values)
        seconds.append(time.perf_counter() - began)
    return float(np.median(seconds))


def _train(names: Sequence[str], *more: str, threads: int | None = None) -> list[Result]:
    cases = [CASES[name] for name in names]
    jobs = [Job(Workload(case.workload, (*case.overrides, *more)).config, case.steps, threads) for case in cases]
    results = []
    for result in processes.run_all(Path(sys.executable), "ours", jobs):
        if isinstance(result, processes.RunError):
            sys.exit(str(result))
        results.append(result)
    return results


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster.learners", description=__doc__)
    parser.add_argument("--write", action="store_true", help="also put the tables into docs/clusters.md")
    options, names = parser.parse_args(), list(CASES)
    results = dict(zip(names, zip(_train(names, threads=1), _train(names, *_TWO), strict=True), strict=True))
    for name, text in tables(results, measure_sums()).items():
        print(text, end="\n\n")
        if options.write:
            fill(DOCS / "clusters.md", name, text)
    return int(any(two.rate / one.rate < TARGET for one, two in results.values()))


if __name__ == "__main__":
    sys.exit(main())

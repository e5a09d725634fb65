"""Trains each offline algorithm and its counterpart in d3rlpy, from the same file for the same updates."""

import argparse
import itertools
import json
import os
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.offline.contestants import Contestant, Job, ours, theirs
from benchmarks.offline.datasets import QUALITIES, TASKS, dataset
from benchmarks.speed import peers
from msrl_data import read_data
from scripts.reference import markdown_table

_DISCRETE_IN_D3RLPY = ("bc", "cql")
_SECONDS_TIMED, _TRIAL_UPDATES = 1.5, 15


def jobs(options: argparse.Namespace) -> Iterator[tuple[str, str, Job]]:
    """Yield each task and quality, with a job that lacks only its seed."""
    for name, quality, width in itertools.product(options.tasks, options.qualities, options.widths):
        data = dataset(name, quality, options.folder.absolute())
        shared = {"env": TASKS[name].env, "data": str(data), "hidden": [width, width], "updates": options.updates}
        for algorithm in TASKS[name].algorithms:
            if algorithm in (options.algorithms or [algorithm]):
                yield name, quality, shared | {"algorithm": algorithm, "episodes": options.episodes}


def has_peer(task: str, job: Job) -> bool:
    return task != "cartpole" or job["algorithm"] in _DISCRETE_IN_D3RLPY


def scores(options: argparse.Namespace, peer: Contestant) -> Iterator[Sequence[str]]:
    """Yield the table of scores, with the runs' own rates. d3rlpy's results are kept, and are not measured twice."""
    yield "Task", "Data", "Its mean return", "Algorithm", "Layers", "msrl", "d3rlpy", "msrl, updates/s", "d3rlpy"
    for task, quality, job in jobs(options):
        own, others = [ours(job | {"seed": seed}) for seed in range(options.seeds)], []
        for seed in range(options.peer_seeds if has_peer(task, job) else 0):
            parts = task, quality, job["algorithm"], _width(job), job["updates"], job["episodes"], seed
            if not (path := options.folder / f"d3rlpy-{'-'.join(map(str, parts))}.json").exists():
                path.write_text(json.dumps(peer(job | {"seed": seed})))
            others.append(json.loads(path.read_text()))
        figures = (_summary([run[key] for run in runs]) for key in ("score", "rate") for runs in (own, others))
        yield task, quality, f"{read_data(job['data']).returns().mean():.0f}", job["algorithm"], _width(job), *figures


def rates(options: argparse.Namespace, peer: Contestant) -> Iterator[Sequence[str]]:
    """Yield the table of updates a second. A short trial sets how many updates are timed."""

    def rate(contestant: Contestant, job: Job) -> float:
        job = job | {"seed": 0, "episodes": 0}
        guess = contestant(job | {"updates": _TRIAL_UPDATES})["rate"]
        return contestant(job | {"updates": max(round(guess * _SECONDS_TIMED), _TRIAL_UPDATES)})["rate"]

    yield "Task", "Algorithm", "Layers", "msrl", "d3rlpy", "Ratio"
    for task, _, job in jobs(options):
        if has_peer(task, job):
            own, other = rate(ours, job), rate(peer, job)
            yield task, job["algorithm"], _width(job), f"{own:,.0f}", f"{other:,.0f}", f"{own / other:.1f}"


def _width(job: Job) -> str:
    return "-".join(map(str, job["hidden"]))


def _summary(values: list[float]) -> str:
    spread = f" ({min(values):.0f} to {max(values):.0f})" if len(values) > 1 else ""
    return f"{statistics.median(values):.0f}{spread}" if values else ""


def main() -> None:
    parser: Any = argparse.ArgumentParser(prog="python -m benchmarks.offline", description=__doc__)
    parser.add_argument("measure", choices=("scores", "rates"))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--qualities", nargs="+", choices=QUALITIES, help="by default all, or for rates mixed")
    parser.add_argument("--algorithms", nargs="+")
    parser.add_argument("--widths", nargs="+", type=int, default=[64, 256])
    parser.add_argument("--updates", type=int, default=20_000)
    parser.add_argument("--episodes", type=int, default=20, help="that score each last policy")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--peer-seeds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=1, help="for each contestant")
    parser.add_argument("--folder", type=Path, default=Path("runs/offline"), help="where the data sets are kept")
    peers.add_folder_option(parser)
    options = parser.parse_args()
    options.qualities = options.qualities or (QUALITIES if options.measure == "scores" else ["mixed"])
    options.folder.mkdir(parents=True, exist_ok=True)
    os.environ["MSRL_THREADS"] = str(options.threads)
    with theirs(options.peers_dir, options.threads) as peer:
        table = (scores if options.measure == "scores" else rates)(options, peer)
        print(markdown_table(next(table), []))
        for row in table:  # as they come, since the whole takes hours
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()

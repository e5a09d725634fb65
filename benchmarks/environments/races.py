"""Comparisons with peers. Each run is a fresh process, and the contestants take turns."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.speed import processes, table
from benchmarks.speed.contestants.protocol import Job, Result
from benchmarks.speed.processes import RunError
from msrl_deploy_local.cgroups import usable_cpus
from msrl_runs.config.files import read_file

_HERE = "benchmarks.environments.contestants"
_OUR_PYTHON = Path(sys.executable)
_HEADER = table.header(("Task", "Contestant"), ("Steps/s", "Range", "msrl's ratio", "Start-up, s"))


class Runner(NamedTuple):
    """A contestant with its job."""

    python: Path
    module: str
    job: Job

    def run(self) -> Result:
        return processes.run(*self)


def simulator(peer: Path, repeats: int, seconds: float) -> Iterator[str]:
    """The simulator against SMAX, with 64 copies, on one CPU and on all."""
    yield _HEADER
    for name in ("2s3z", "27m_vs_30m"):
        for threads in sorted({1, usable_cpus()}):
            job = Job({"env": f"smac-sim:{name}", "copies": 64}, 0, threads, seconds)
            runners = {
                "msrl": Runner(_OUR_PYTHON, f"{_HERE}.battles", job),
                "SMAX": Runner(peer, f"{_HERE}.smax", job),
            }
            yield from _rows(f"{name}, {threads} CPU{'s' * (threads > 1)}", _race(runners, repeats))


def mappo(peer: Path, checkout: Path, repeats: int) -> Iterator[str]:
    """msrl's MAPPO on the simulator against JaxMARL's on SMAX."""
    config = read_file(Path(__file__).with_name("mappo.toml"))
    theirs = Job({**config, "checkout": str(checkout.absolute())}, config["steps"])
    runners = {
        "msrl": Runner(_OUR_PYTHON, "benchmarks.speed.contestants.ours", Job(config, config["steps"])),
        "JaxMARL": Runner(peer, f"{_HERE}.mappo", theirs),
    }
    results = _race(runners, repeats)
    work = {label: runs[0].updates / runs[0].steps for label, runs in results.items()}
    if len(set(work.values())) > 1:
        raise RunError(f"The contestants made different numbers of updates a step: {work}.")
    yield _HEADER
    yield from _rows("MAPPO on 2s3z", results)


def _race(runners: Mapping[str, Runner], repeats: int) -> dict[str, list[Result]]:
    results: dict[str, list[Result]] = {label: [] for label in runners}
    for _ in range(repeats):
        for label, runner in runners.items():
            results[label].append(runner.run())
    return results


def _rows(task: str, results: Mapping[str, list[Result]]) -> Iterator[str]:
    ours = median(run.rate for run in results["msrl"])
    for label, runs in results.items():
        rates, startup = [run.rate for run in runs], median(run.startup for run in runs)
        ratio = "" if label == "msrl" else f"{ours / median(rates):.1f}"
        spread = f"{min(rates):,.0f} to {max(rates):,.0f}"
        yield table.row(task, label, f"{median(rates):,.0f}", spread, ratio, f"{startup:.1f}")

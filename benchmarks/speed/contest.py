"""One workload's contest: a trial for each contestant, then the timed runs in turns."""

import contextlib
import dataclasses
import math
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from benchmarks.speed.contestants.protocol import Job, Result
from benchmarks.speed.processes import RunError, run
from benchmarks.speed.workloads import OURS, Workload
from msrl_deploy_local.cgroups import usable_cpus

_TRIAL_SHARE = 0.4
_WORK_TOLERANCE = 0.02


@dataclasses.dataclass
class Entry:
    """What one contestant did on one workload."""

    workload: str
    contestant: str
    threads: int | None = None
    steps: int = 0
    results: list[Result] = dataclasses.field(default_factory=list)
    cold_startup: float | None = None
    error: str | None = None


def hold(workload: Workload, pythons: Mapping[str, Path], repeats: int, seconds: float, cold: bool) -> list[Entry]:
    """Time each contestant in `pythons`. One that fails drops out, and the rest go on."""
    entries = [Entry(workload.name, contestant) for contestant in pythons]
    for entry in entries:
        with _attempt(entry, "trial"):
            _tune(entry, workload, pythons[entry.contestant], seconds)
    for repeat in range(repeats):
        for entry in (entry for entry in entries if entry.error is None):
            with _attempt(entry, f"run {repeat + 1} of {repeats}"):
                result = run(
                    pythons[entry.contestant], entry.contestant, Job(workload.config, entry.steps, entry.threads)
                )
                check_work(result, workload)
                entry.results.append(result)
    for entry in entries:
        if cold and entry.contestant == OURS and entry.error is None:
            with _attempt(entry, "cold cache"):
                job = Job(workload.config, entry.steps, limit=0)
                entry.cold_startup = run(pythons[OURS], OURS, job, cold=True).startup
    return entries


def _tune(entry: Entry, workload: Workload, python: Path, seconds: float) -> None:
    """Find a peer's best thread count, and the steps that last `seconds`. This also warms every cache."""
    cpus = usable_cpus()
    choices = [None] if entry.contestant == OURS else sorted({min(count, cpus) for count in (1, 2, 4, cpus)})
    trial = Job(workload.config, workload.config["steps"], limit=seconds * _TRIAL_SHARE)
    rates = {threads: run(python, entry.contestant, trial._replace(threads=threads)).rate for threads in choices}
    entry.threads = max(rates, key=rates.__getitem__)
    entry.steps = workload.budget(rates[entry.threads] * seconds)


def check_work(result: Result, workload: Workload) -> None:
    """Refuse a result whose updates a step are not the workload's."""
    done, asked = result.updates / result.steps, workload.updates_per_step
    if not math.isclose(done, asked, rel_tol=_WORK_TOLERANCE):
        raise RunError(f"It made {done:.4g} updates a step, and the workload asks for {asked:.4g}.")


@contextlib.contextmanager
def _attempt(entry: Entry, stage: str) -> Iterator[None]:
    print(f"{entry.workload}: {entry.contestant}, {stage}", file=sys.stderr)
    try:
        yield
    except RunError as error:
        entry.error = str(error)
        print(error, file=sys.stderr)

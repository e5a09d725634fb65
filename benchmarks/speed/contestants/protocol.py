"""What the harness asks of a contestant, and the one clock that times them all. Standard library only."""

import importlib.metadata
import itertools
import json
import math
import os
import resource
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

PEER_SETTLING = 5
"""Iterations after a peer's first update that are not timed, in case it is still compiling."""
_LONG_CHUNK = 0.02  # seconds


class Job(NamedTuple):
    """One run of a workload."""

    config: dict[str, Any]
    steps: int
    threads: int | None = None
    """None leaves the choice to the contestant."""
    limit: float = math.inf
    """Stop after this many seconds of steady state, even if steps remain."""
    most_settling: int = PEER_SETTLING
    """Lower it where an iteration is long."""


class Result(NamedTuple):
    """What a run measured. `steps`, `updates` and `seconds` cover the steady state only."""

    startup: float
    steps: int
    updates: int
    seconds: float
    megabytes: float
    versions: dict[str, str]

    @property
    def rate(self) -> float:
        """Steps a second."""
        return self.steps / self.seconds


class Clock:
    """Start-up ends at the first mark with an update. The steady state runs from `settling` marks later to the last."""

    def __init__(self, limit: float, settling: int) -> None:
        self._limit, self._settling = limit, settling
        self.first_update = math.nan
        self.start: tuple[int, int, float] | None = None
        self.end = 0, 0, 0.0

    def mark(self, steps: int, updates: int) -> bool:
        """Note the totals at the end of an iteration, and return whether to go on."""
        self.end = steps, updates, time.perf_counter()
        if self.start is not None:
            return self.end[2] - self.start[2] < self._limit
        if updates:
            if math.isnan(self.first_update):
                self.first_update = time.time()
            if not self._settling:
                self.start = self.end
            self._settling -= 1
        return True


def compete(train: Callable[[Job, Clock], None], packages: Sequence[str], settling: int = PEER_SETTLING) -> None:
    """Do the jobs on the command line, which share one thread count. Each adds a line to result.json as it ends.

    A result has the versions of those `packages` that are installed.
    """
    launched, jobs = float(sys.argv[1]), [Job(*json.loads(argument)) for argument in sys.argv[2:]]
    if jobs[0].threads and hasattr(os, "sched_setaffinity"):
        # XLA has no setting for its thread count: it starts one for each CPU that it may use.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-jobs[0].threads :])
    for job in jobs:
        clock = Clock(job.limit, min(settling, job.most_settling))
        train(job, clock)
        if clock.start is None or clock.start == clock.end:
            sys.exit(f"{job.steps:,} steps were too few to reach a steady state.")
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        result = Result(
            startup=clock.first_update - launched,
            steps=clock.end[0] - clock.start[0],
            updates=clock.end[1] - clock.start[1],
            seconds=clock.end[2] - clock.start[2],
            megabytes=peak / 1e6,
            versions={
                name: found.version for name in packages for found in importlib.metadata.distributions(name=name)
            },
        )
        with Path("result.json").open("a") as results:
            results.write(json.dumps(result) + "\n")
        launched = time.time()


def require(settings: dict[str, Any], **fixed: Any) -> None:
    """Refuse a workload that sets an option to something that this contestant cannot do."""
    for name, value in fixed.items():
        if settings[name] != value:
            sys.exit(f"This contestant can only run with {name} = {value}, and the workload has {settings[name]}.")


def run_in_chunks(advance: Callable[[int], tuple[int, int]], first: int, total: int, clock: Clock) -> None:
    """Drive a loop that is compiled whole: `advance(n)` does n iterations and returns the totals of steps and updates.

    The first call does `first` iterations, up to the first update. Calls then grow, until their own cost is lost.
    """
    done, chunk = first, 1
    going = clock.mark(*advance(first))
    while going and done < total:
        began = clock.end[2]
        going = clock.mark(*advance(chunk))
        done += chunk
        growth = 2 if clock.end[2] - began < _LONG_CHUNK else 1
        chunk = 1 if clock.start is None else min(growth * chunk, total - done)


def time_calls(call: Callable[..., Any], arguments: Sequence[tuple[Any, ...]], items: int, clock: Clock) -> None:
    """Call `call` with each of `arguments` in turn, over and over. Each call counts as `items` steps."""
    upcoming, done = itertools.cycle(arguments), 0

    def advance(count: int) -> tuple[int, int]:
        nonlocal done
        for each in itertools.islice(upcoming, count):
            call(*each)
        done += count
        return done * items, done

    run_in_chunks(advance, 1, sys.maxsize, clock)

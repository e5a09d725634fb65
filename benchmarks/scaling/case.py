"""What a case is, and how the process that runs it is measured."""

import resource
import subprocess
import sys
from collections.abc import Callable
from typing import NamedTuple


class Meter:
    """Splits a process's CPU time into start-up and work. It counts child processes once they have ended."""

    def __init__(self) -> None:
        self.startup: float | None = None
        self.seconds = 0.0

    def start(self) -> None:
        """End the start-up. Without this call, all of the process's time counts as work."""
        self.startup = cpu_seconds()

    def stop(self) -> None:
        """End the work. Without this call, it ends when the case returns."""
        self.seconds = cpu_seconds() - (self.startup or 0)

    def command(self, words: str) -> None:
        """Run `msrl WORDS` as the whole of the work, from its launch to its exit."""
        began = cpu_seconds()
        subprocess.run([sys.executable, "-m", "msrl_core", *words.split()], check=True)
        self.seconds = cpu_seconds() - began


class Case(NamedTuple):
    """One kind of work, which can be done at any size. Both functions run in the same empty working directory.

    Attributes:
        size: The usual size.
        dimension: What the size counts, such as "agents".
        unit: What the number that `work` returns counts, such as "step".
        work: Does the work at a size, in a fresh process, and returns how many units it did.
        prepare: Writes the files that `work` needs at a size, in a process that is not measured.
    """

    size: int
    dimension: str
    unit: str
    work: Callable[[int, Meter], int]
    prepare: Callable[[int], object] | None = None


def cpu_seconds() -> float:
    """Return the CPU time of this process and of its children that have ended."""
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def peak_megabytes() -> float:
    """Return the peak resident memory of this process, or of its largest child if that is more."""
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e6

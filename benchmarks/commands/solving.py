"""The wall time from launching a command to its exit with a task solved."""

import math
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.commands.contestants.criterion import TASKS
from benchmarks.speed import peers, table
from benchmarks.speed.processes import OutOfTimeError, timed
from msrl_core import Run

MSRL = str(Path(sys.executable).with_name("msrl"))
_HERE = "benchmarks.commands.contestants"
PEERS = {
    "sb3": [f"{_HERE}.baselines", "stable_baselines3"],
    "sbx": [f"{_HERE}.baselines", "sbx"],
    "rejax": [f"{_HERE}.rejax"],
    "rltools": [f"{_HERE}.rltools"],
}
_NAMES = table.NAMES | {"rltools": "RLtools"}
_COMPILING = {"sbx": 15, "rejax": 60, "rltools": 60}
"""The most seconds for a first run, which is not timed and fills the peer's compilation cache."""


class Attempt(NamedTuple):
    """An unsolved task takes infinitely many of both."""

    seconds: float
    steps: float


def our_command(name: str, seed: int) -> list[str]:
    """Return the command that trains into ./run with msrl's preset for the task."""
    task = TASKS[name]
    evaluation = f"eval.every={task.every}", f"eval.episodes={task.episodes}", f"eval.stop_at={task.score}"
    return [MSRL, "train", task.algorithm, name, *evaluation, f"seed={seed}", "--out", "run"]


def race(names: Sequence[str], opponents: Sequence[str], peers_dir: Path, seeds: int, patience: float) -> Iterator[str]:
    """Yield the table, a row at a time. A peer is stopped after `patience` times msrl's median."""
    yield table.header(["Task", "Contestant"], ["Seconds", "Each seed", "Steps", "Over msrl's"])
    with tempfile.TemporaryDirectory(prefix="msrl-caches-") as caches:
        variables = {"JAX_COMPILATION_CACHE_DIR": caches, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
        for name in names:
            attempt([*our_command(name, seeds), f"steps={TASKS[name].every}"], variables)  # fills the caches
            ours = [attempt(our_command(name, seed), variables) for seed in range(seeds)]
            unit = median(each.seconds for each in ours)
            yield _row(name, "msrl", ours, unit, math.inf)
            for peer in (peer for peer in TASKS[name].peers if peer in opponents):
                command = [str(peers.interpreter(peer, peers_dir)), "-m", *PEERS[peer], name]
                if peer in _COMPILING:
                    attempt([*command, str(seeds)], variables, _COMPILING[peer])
                theirs: list[Attempt] = []
                while len(theirs) < seeds and sum(each.seconds == math.inf for each in theirs) <= seeds / 2:
                    theirs.append(attempt([*command, str(len(theirs))], variables, patience * unit))
                yield _row(name, _NAMES.get(peer, peer), theirs, unit, patience * unit)


def attempt(command: Sequence[str], variables: Mapping[str, str], limit: float = 900) -> Attempt:
    """Run a solver's command. A peer prints its steps if it succeeds, and msrl leaves them in its run."""
    with tempfile.TemporaryDirectory(prefix="msrl-commands-") as folder:
        try:
            seconds, output = timed(command, folder, variables, limit)
        except OutOfTimeError:
            return Attempt(math.inf, math.inf)
        run = Run(Path(folder, "run"))
        if run.directory.exists():
            best = run.checkpoints.all("best")[-1]
            output = str(best.steps) if best.manifest["score"] >= run.config["eval"]["stop_at"] else ""
    steps = output.split()[-1:]
    return Attempt(seconds, int(steps[0])) if steps and steps[0].isdecimal() else Attempt(math.inf, math.inf)


def _row(name: str, label: str, attempts: Sequence[Attempt], unit: float, limit: float) -> str:
    seconds, steps = (median(column) for column in zip(*attempts, strict=True))
    each = ", ".join(f"{each.seconds:.1f}" if each.seconds < math.inf else "unsolved" for each in attempts)
    if seconds == math.inf:
        return table.row(name, label, f"over {limit:.0f}", each, "", f"over {limit / unit:.1f}")
    return table.row(name, label, f"{seconds:.1f}", each, f"{steps:,.0f}", f"{seconds / unit:.2f}")

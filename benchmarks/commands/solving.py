"""The wall time from launching a command to its exit with CartPole-v1 solved."""

import math
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.commands.contestants.criterion import OVERRIDES, SCORE, TASK
from benchmarks.speed import peers, table
from benchmarks.speed.processes import timed
from msrl_core import Run

MSRL = str(Path(sys.executable).with_name("msrl"))
PEERS = ("sb3", "sbx", "rejax")
_HERE = "benchmarks.commands.contestants"
_SCRIPT = f"import msrl_core, sys; msrl_core.train({{'algorithm': 'ppo', 'env': '{TASK}'}}, sys.argv[1:], out='run')"


class Solver(NamedTuple):
    """`command(seed)` trains. With `compiles`, a first run with empty caches is timed apart, and fills them."""

    command: Callable[[int], Sequence[str]]
    compiles: bool
    is_peer: bool = True


class Attempt(NamedTuple):
    """An unsolved task takes infinitely many of both."""

    seconds: float
    steps: float


def our_command(seed: int) -> list[str]:
    """Return the command that trains into ./run with msrl's preset for the task."""
    return [MSRL, "train", "ppo", TASK, *OVERRIDES, f"seed={seed}", "--out", "run"]


def race(opponents: Sequence[str], peers_dir: Path, seeds: int) -> Iterator[str]:
    """Yield the table, a row at a time."""
    solvers = {
        "msrl, command line": Solver(our_command, compiles=True, is_peer=False),
        "msrl, Python": Solver(lambda seed: [sys.executable, "-c", _SCRIPT, *OVERRIDES, f"seed={seed}"], False, False),
    } | {table.NAMES.get(peer, peer): _peer(peer, peers_dir) for peer in opponents}
    figures = ["Seconds", "Each seed", "Steps", "msrl's share of the time", "With empty caches, s"]
    yield table.header([f"To a solved {TASK}"], figures)
    ours = math.nan
    with tempfile.TemporaryDirectory(prefix="msrl-caches-") as caches:
        variables = {
            "MSRL_CACHE_DIR": f"{caches}/msrl",
            "JAX_COMPILATION_CACHE_DIR": f"{caches}/jax",
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        }
        for label, solver in solvers.items():
            cold = _seconds(attempt(solver.command(0), variables).seconds) if solver.compiles else ""
            seconds, steps = zip(*(attempt(solver.command(seed), variables) for seed in range(seeds)), strict=True)
            ours = median(seconds) if math.isnan(ours) else ours
            share = f"{ours / median(seconds):.2f}" if solver.is_peer else ""
            each = ", ".join(map(_seconds, seconds))
            yield table.row(label, _seconds(median(seconds)), each, f"{median(steps):,.0f}", share, cold)


def attempt(command: Sequence[str], variables: Mapping[str, str]) -> Attempt:
    """Run a solver's command. A peer prints its steps if it succeeds, and msrl leaves them in its run."""
    with tempfile.TemporaryDirectory(prefix="msrl-commands-") as folder:
        seconds, output = timed(command, folder, variables)
        run = Run(Path(folder, "run"))
        if run.directory.exists():
            best = run.checkpoints.all("best")[-1]
            output = str(best.steps) if best.manifest["score"] >= SCORE else ""
    return Attempt(seconds, int(output.split()[-1])) if output.strip() else Attempt(math.inf, math.inf)


def _peer(name: str, peers_dir: Path) -> Solver:
    python = str(peers.interpreter(name, peers_dir))
    arguments = {
        "sb3": [f"{_HERE}.baselines", "stable_baselines3"],
        "sbx": [f"{_HERE}.baselines", "sbx"],
        "rejax": [f"{_HERE}.rejax"],
    }
    return Solver(lambda seed: [python, "-m", *arguments[name], str(seed)], compiles=name != "sb3")


def _seconds(value: float) -> str:
    return f"{value:.2f}" if value < math.inf else "unsolved"

"""Two worker processes against one process, and against SB3's SubprocVecEnv."""

import statistics
import sys
from pathlib import Path

from benchmarks.durability.figures import Figure
from benchmarks.speed.processes import launch

SECONDS, REPEATS = 2, 3


def measure(folder: str, sb3: Path, scale: float) -> list[Figure]:
    """Each contestant steps two copies, so that both libraries have two workers."""

    def rate(library: str, task: str, processes: int) -> float:
        python, words = sb3 if library == "sb3" else sys.executable, (library, task, 2, processes, SECONDS * scale)
        return float(launch([str(python), "-m", "benchmarks.durability.stepping", *map(str, words)], folder, {}))

    figures = []
    for name, task, other, target in (
        ("Two workers against one process, heavy steps", "heavy", ("msrl", "heavy", 1), 1.7),
        ("Two workers against SubprocVecEnv, cheap steps", "cheap", ("sb3", "cheap", 2), 2),
    ):
        turns = [(rate("msrl", task, 2), rate(*other)) for _ in range(REPEATS)]
        ours, theirs = map(statistics.median, zip(*turns, strict=True))
        result = f"{ours / theirs:.2f} times: {ours:,.0f} and {theirs:,.0f} steps a second"
        figures.append(Figure(name, result, f"{target} times", ours >= target * theirs))
    return figures

"""Time one `msrl train ... seeds=0..9` of the PPO workload against a separate command for each seed, in turn."""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.speed import table
from benchmarks.speed.processes import RunError, timed
from benchmarks.speed.workloads import Workload

_CONFIG = Path(__file__).parents[1] / "workloads" / "ppo.toml"


def measure(seeds: int, steps: int) -> tuple[float, float]:
    """Return the seconds that the seeds take together and apart, having checked that both made the same runs."""
    with tempfile.TemporaryDirectory(prefix="msrl-speed-") as folder:
        together = _train(folder, f"steps={steps}", f"seeds=0..{seeds - 1}", "--out=together")
        apart = sum(_train(folder, f"steps={steps}", f"seed={n}", f"--out=apart/seed-{n}") for n in range(seeds))
        for n in range(seeds):
            if len({Path(folder, way, f"seed-{n}", "episodes.csv").read_bytes() for way in ("together", "apart")}) > 1:
                raise RunError(f"Seed {n} played other episodes together than apart.")
    return together, apart


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed.seeds", description=__doc__)
    parser.add_argument("--seeds", type=int, default=10, metavar="N", help="how many (default: 10)")
    parser.add_argument("--steps", type=int, default=Workload("ppo").config["steps"], help="(default: the workload's)")
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="timed runs of each way (default: 3)")
    options = parser.parse_args()
    if min(options.seeds, options.steps, options.repeats) < 1:
        parser.error("--seeds, --steps and --repeats must be positive")
    try:
        with tempfile.TemporaryDirectory(prefix="msrl-speed-") as folder:
            _train(folder, "steps=1024")  # warms the caches
        times = [measure(options.seeds, options.steps) for _ in range(options.repeats)]
    except RunError as error:
        sys.exit(str(error))
    together, apart = map(median, zip(*times, strict=True))
    print("| Seeds | Steps each | One command, s | Separate commands, s | Ratio |\n|--:|--:|--:|--:|--:|")
    print(f"| {options.seeds} | {options.steps:,} | {together:.1f} | {apart:.1f} | {together / apart:.2f} |")
    print(f"\n- Medians of {options.repeats} runs on {table.machine()}.")


def _train(folder: str, *words: str) -> float:
    return timed([sys.executable, "-m", "msrl_core", "train", str(_CONFIG), *words], folder, {})[0]


if __name__ == "__main__":
    main()

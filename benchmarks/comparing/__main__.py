"""Time `msrl compare` from launch to exit, with a warm cache, and print a Markdown table."""

import argparse
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.speed import table

_RULES = "benchmarks.comparing.rules"
CASES = {
    "small": "msrl_core compare {0}/cartpole random --episodes 10 --json",
    "page": "msrl_core compare {0}/cartpole random --out {0}/page.html",
    "many-runs": "msrl_core compare {0}/hundred random --out {0}/page.html",
    "python-task": "msrl_core compare {0}/five",
    "rule": f"msrl_core compare {_RULES}:balance env=CartPole-v1 --episodes 1000",
    "rule-by-hand": f"{_RULES} CartPole-v1 balance 1000",
    "python-rule": f"msrl_core compare {_RULES}:swing env=gym:Pendulum-v1 --episodes 1000",
    "python-rule-by-hand": f"{_RULES} Pendulum-v1 swing 1000",
}


def timed(words: str) -> tuple[float, float]:
    """Run a module, and return its seconds on the clock and on the CPU."""
    began, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-m", *words.split()], check=True, capture_output=True)
    return time.perf_counter() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def prepare(folder: Path) -> None:
    """Train two runs, fill the cache, and make folders of their copies."""
    for name, env, many, count in (
        ("cartpole", "CartPole-v1", "hundred", 100),
        ("pendulum", "gym:Pendulum-v1", "five", 5),
    ):
        if not (folder / name).exists():
            timed(f"msrl_core train ppo {env} steps=30000 --out {folder / name}")
            timed(f"msrl_core compare {folder / name} random --out {folder}/page.html")
            for seed in range(count):
                shutil.copytree(folder / name, folder / many / f"seed-{seed}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"By default all: {', '.join(CASES)}.")
    parser.add_argument("--runs", type=Path, help="A folder that keeps the trained runs between calls.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        prepare(folder := arguments.runs or Path(scratch))
        print(table.header(["Case"], ["Seconds", "CPU seconds"]))
        for name in arguments.cases or CASES:
            print(table.row(name, *(f"{each:.1f}" for each in timed(CASES[name].format(folder)))), flush=True)


if __name__ == "__main__":
    main()

"""Runs each case at its usual size and at ten times that size, and prints CPU time on one thread and peak memory."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.scaling.child import CASES
from benchmarks.scaling.training import SB3_TASKS
from benchmarks.speed import peers, processes, table

_ONE_THREAD = {"MSRL_THREADS": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def measure(name: str, size: int, runs: int) -> tuple[float | None, float, float]:
    """Return the last run's seconds of start-up, seconds for each unit of work, and peak megabytes."""
    for _ in range(runs):
        with tempfile.TemporaryDirectory(prefix="msrl-scaling-") as folder:
            for stage in ("prepare", "work") if CASES[name].prepare else ("work",):
                command = [sys.executable, "-m", "benchmarks.scaling.child", stage, name, str(size)]
                output = processes.launch(command, folder, _ONE_THREAD)
    startup, seconds, megabytes = json.loads(output.splitlines()[-1])
    return startup, seconds, megabytes


def measure_sb3(name: str, size: int, peers_dir: Path) -> float:
    """Return SB3's seconds for each step."""
    command = [str(peers.interpreter("sb3", peers_dir)), "-m", "benchmarks.scaling.sb3", name, str(size)]
    with tempfile.TemporaryDirectory(prefix="msrl-scaling-") as folder:
        return float(processes.launch(command, folder, _ONE_THREAD).split()[-1])


def duration(seconds: float) -> str:
    """Write a time in the unit that suits it."""
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{table.figure(seconds * scale)} {unit}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"By default all: {', '.join(CASES)}.")
    parser.add_argument("--runs", type=int, default=2, help="The last run counts; the others fill the caches (2).")
    parser.add_argument("--sb3", action="store_true", help=f"Also time SB3 on {', '.join(SB3_TASKS)}.")
    peers.add_folder_option(parser)
    options, failed = parser.parse_args(), False
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"There is no case {min(unknown)}. Choose from {', '.join(CASES)}.")
    print(table.header(["Case", "Sizes", "Unit"], ["Time per unit", "Start-up, s", "Peak MB", *["SB3"] * options.sb3]))
    for name in options.cases or CASES:
        case = CASES[name]
        cells = [f"`{name}`", f"{case.size:,} and {10 * case.size:,} {case.dimension}", case.unit]
        sizes, raced = (case.size, 10 * case.size), options.sb3 and name in SB3_TASKS
        try:
            small, large = (measure(name, size, options.runs) for size in sizes)
            peer = [duration(measure_sb3(name, size, options.peers_dir)) for size in sizes if raced]
        except processes.RunError as error:
            failed = True
            print(f"{name}: {error}", file=sys.stderr)
            cells += ["failed", "", ""]
        else:
            cells.append(f"{duration(small[1])}, {duration(large[1])}")
            cells.append("" if small[0] is None else f"{small[0]:.1f}, {large[0]:.1f}")
            cells.append(f"{small[2]:.0f}, {large[2]:.0f}")
            cells += [", ".join(peer)] * options.sb3
        print(table.row(*cells), flush=True)
    print(f"\nEach cell has both sizes. Times are CPU time on one thread of {table.machine()}.")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

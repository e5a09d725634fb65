"""Prints one line for each case, and exits with 1 if a median misses its target."""

import argparse
import statistics
import sys
from pathlib import Path

from benchmarks.from_logs.cases import CASES


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.from_logs", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"only the cases that hold one of these: {', '.join(CASES)}")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument(
        "--out", type=Path, default=Path("runs/offline"), help="where data and runs are kept, and reused"
    )
    options, missed = parser.parse_args(), False
    for name, (measure, target) in CASES.items():
        if any(part in name for part in options.names or [""]):
            rows = [measure(seed, options.out) for seed in options.seeds]
            for label in rows[0]:
                values = [row[label] for row in rows]
                each = ", ".join(f"{value:.4g}" for value in values)
                print(f"{name}: {label} {statistics.median(values):.4g} ({each})", flush=True)
            if statistics.median(next(iter(row.values())) for row in rows) < target:
                print(f"Missed: {name} must reach {target}.")
                missed = True
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

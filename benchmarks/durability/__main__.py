"""Measure how runs hold up: under kills, over many steps, with large checkpoints, and with worker processes."""

import argparse
import math
import sys
import tempfile
from pathlib import Path

from benchmarks.durability import kills, long_runs, workers
from benchmarks.speed import peers, table

NAMES = ("kills", "memory", "checkpoints", "workers")


def main() -> int:
    options, missed = _parse(), False
    print(f"{table.machine()}\n\n| Measurement | Result | Target | Met |\n|---|---|---|---|", flush=True)
    for name in options.names or NAMES:
        with tempfile.TemporaryDirectory(prefix="msrl-durability-") as folder:
            if name == "kills":
                rows = kills.measure(Path(folder), math.ceil(100 * options.scale))
            elif name == "memory":
                rows = long_runs.memory(Path(folder), options.scale)
            elif name == "checkpoints":
                rows = long_runs.checkpoints(Path(folder), options.scale)
            else:
                rows = workers.measure(folder, peers.interpreter("sb3", options.peers_dir), options.scale)
        for row in rows:
            print(f"| {row.name} | {row.result} | {row.target} | {'yes' if row.met else 'no'} |", flush=True)
            missed |= not row.met
    return int(missed)


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.durability", description=__doc__)
    add, home = parser.add_argument, Path(__file__).parents[1] / ".peers"
    add("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)} (default: all)")
    add("--scale", type=float, default=1, help="the share of each measurement's usual size (default: 1)")
    add("--peers-dir", type=Path, default=home, metavar="DIR", help="where SB3's virtual environment lives")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in NAMES]:
        parser.error(f"there is no measurement {unknown[0]!r}; choose from {', '.join(NAMES)}")
    if not 0.01 <= options.scale < math.inf:
        parser.error("--scale must be at least 0.01")
    return options


if __name__ == "__main__":
    sys.exit(main())

"""Time msrl beside its peers, one fresh process at a time, and print a Markdown table of medians."""

import argparse
import dataclasses
import json
import math
import subprocess
import sys
from pathlib import Path

from benchmarks.speed import contest, peers, processes, table
from benchmarks.speed.workloads import GUESTS, OPPONENTS, OURS, Workload


def main() -> int:
    options = _parse()
    homes = {peer: peer for peer in options.peers} | {
        guest: home for guest, home in GUESTS.items() if home in options.peers
    }
    try:
        fields = {
            name: {OURS: Path(sys.executable)}
            | {peer: peers.interpreter(homes[peer], options.peers_dir) for peer in OPPONENTS[name] if peer in homes}
            for name in options.workloads or OPPONENTS
        }
    except subprocess.CalledProcessError as error:
        sys.exit(f"{error} Leave that peer out of --peers, or delete its folder to install it afresh.")
    imports = [processes.import_seconds() for _ in range(options.repeats)]
    entries = []
    for name, pythons in fields.items():
        entries += contest.hold(Workload(name), pythons, options.repeats, options.seconds, not options.no_cold)
    print(table.markdown(entries, imports))
    if options.json:
        rows = [{**dataclasses.asdict(entry), "results": [run._asdict() for run in entry.results]} for entry in entries]
        record = {"machine": table.machine(), "import_mindspore_seconds": imports, "entries": rows}
        options.json.write_text(json.dumps(record, indent=2) + "\n")
    return int(any(entry.error for entry in entries))


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(OPPONENTS)} (default: all)")
    add("--repeats", type=int, default=5, metavar="N", help="timed runs of each contestant (default: 5)")
    add("--seconds", type=float, default=4, metavar="S", help="how long a run's steady state lasts (default: 4)")
    everyone = sorted({peer for field in OPPONENTS.values() for peer in field} - GUESTS.keys())
    add("--peers", nargs="*", choices=everyone, default=everyone, help="with no names, msrl alone (default: all)")
    peers.add_folder_option(parser)
    add("--no-cold", action="store_true", help="skip the start-up with an empty kernel cache")
    add("--json", type=Path, metavar="FILE", help="also write every measurement here")
    options = parser.parse_args()
    if unknown := [name for name in options.workloads if name not in OPPONENTS]:
        parser.error(f"there is no workload {unknown[0]!r}; choose from {', '.join(OPPONENTS)}")
    if options.repeats < 1 or not 0 < options.seconds < math.inf:
        parser.error("--repeats and --seconds must be positive")
    if options.json and (options.json.is_dir() or not options.json.parent.is_dir()):
        parser.error(f"--json needs a file in a folder that exists, not {options.json}")
    return options


if __name__ == "__main__":
    sys.exit(main())

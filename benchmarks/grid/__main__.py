"""Time training over a grid of sizes, beside the peers and the arithmetic limit, and print a Markdown table."""

import argparse
import fnmatch
import math
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.grid.arithmetic import flops
from benchmarks.grid.cells import CELLS, CONTESTANTS, objection
from benchmarks.grid.record import Record
from benchmarks.speed import peers, table
from benchmarks.speed.contest import check_work
from benchmarks.speed.contestants.protocol import PEER_SETTLING, Job, Result
from benchmarks.speed.processes import RunError, run_all
from benchmarks.speed.workloads import OURS, Workload
from msrl_core.process import usable_cpus

_ENDLESS = 10**9
_SMALL_UPDATE, _LARGE_UPDATE = 5e6, 2.5e8


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parse(arguments)
    record, failed = Record(options.json), False
    if not options.report:
        from benchmarks.grid.peak import peak_flops

        record.add_peak(peak_flops())
        for contestant in options.contestants:
            for name, threads, outcome in _measure(contestant, options):
                record.add(name, contestant, threads, outcome)
                failed |= isinstance(outcome, RunError)
                said = f"{table.figure(outcome.rate)} steps/s" if isinstance(outcome, Result) else outcome
                print(f"{name}, {contestant}, threads {threads or 'default'}: {said}", file=sys.stderr)
    print(*record.markdown(options.cells), sep="\n")
    return int(failed)


def thread_counts(contestant: str, cell: Workload, thorough: bool) -> Sequence[int | None]:
    """A peer gets one CPU where an update is small, all where it is large, and a try with each in between."""
    needs, both = flops(cell), sorted({1, usable_cpus()})
    if contestant == OURS:
        return [None]
    if thorough or not needs or _SMALL_UPDATE < needs.update < _LARGE_UPDATE:
        return both
    return both[:1] if needs.update <= _SMALL_UPDATE else both[-1:]


def _measure(contestant: str, options: argparse.Namespace) -> Iterator[tuple[str, int | None, Result | RunError]]:
    """Run a contestant's cells, in one process for each thread count."""
    batches: dict[int | None, dict[str, Job]] = {}
    for name in options.cells:
        cell = CELLS[name]
        settling = 1 if cell.name == "ppo" else PEER_SETTLING  # one iteration of PPO makes every call many times
        for threads in () if objection(contestant, cell) else thread_counts(contestant, cell, options.thorough):
            batches.setdefault(threads, {})[name] = Job(cell.config, _ENDLESS, threads, options.seconds, settling)
    for threads, jobs in batches.items():
        try:
            python = Path(sys.executable) if contestant == OURS else peers.interpreter(contestant, options.peers_dir)
        except subprocess.CalledProcessError as error:
            sys.exit(f"{error} Leave {contestant} out of --contestants, or delete its folder to install it afresh.")
        for name, outcome in zip(jobs, run_all(python, contestant, list(jobs.values())), strict=True):
            try:
                if isinstance(outcome, Result):
                    check_work(outcome, CELLS[name])
            except RunError as error:
                outcome = error
            yield name, threads, outcome


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.grid", description=__doc__, epilog=f"Cells: {', '.join(CELLS)}."
    )
    add = parser.add_argument
    add("--only", nargs="+", default=["*"], metavar="CELL", help="names, or patterns such as '*gru*' (default: all)")
    everyone = "ours is msrl (default: all)"
    add("--contestants", nargs="+", choices=CONTESTANTS, default=CONTESTANTS, help=everyone)
    add("--seconds", type=float, default=1.5, metavar="S", help="how long a steady state lasts (default: 1.5)")
    add("--thorough", action="store_true", help="try the peers on one CPU and on all in every cell")
    add("--json", type=Path, metavar="FILE", help="add each result to this file, in place of an earlier one")
    add("--report", action="store_true", help="measure nothing, and print the table from --json")
    peers.add_folder_option(parser)
    options = parser.parse_args(arguments)
    if unknown := [pattern for pattern in options.only if not fnmatch.filter(CELLS, pattern)]:
        parser.error(f"no cell matches {unknown[0]!r}; choose from {', '.join(CELLS)}")
    if not 0 < options.seconds < math.inf:
        parser.error("--seconds must be positive")
    if options.json and (options.json.is_dir() or not options.json.parent.is_dir()):
        parser.error(f"--json needs a file in a folder that exists, not {options.json}")
    if options.report and not (options.json and options.json.exists()):
        parser.error("--report needs --json FILE, written by an earlier run")
    options.cells = [name for name in CELLS if any(fnmatch.fnmatch(name, pattern) for pattern in options.only)]
    return options


if __name__ == "__main__":
    sys.exit(main())

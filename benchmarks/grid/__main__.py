"""Time training over a grid of sizes, beside the peers and the arithmetic limit, and print a Markdown table."""

import argparse
import fnmatch
import math
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from benchmarks.grid.arithmetic import flops
from benchmarks.grid.cells import CELLS, CONTESTANTS, objection
from benchmarks.grid.record import Record
from benchmarks.speed import peers, table
from benchmarks.speed.contest import check_work
from benchmarks.speed.contestants.protocol import Job, Result
from benchmarks.speed.processes import RunError, run_all
from benchmarks.speed.workloads import OURS
from msrl_deploy_local.cgroups import usable_cpus

_ENDLESS = 10**9
_MEDIUM_UPDATE, _LARGE_UPDATE = 1e8, 1e9  # operations
_CLOSE = 1.5


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parse(arguments)
    record, failed = Record(options.json), False
    if not options.report:
        from benchmarks.grid.peak import peak_flops

        record.add_peak(peak_flops())
        for contestant, tries in schedule(options.contestants, options.cells, record, options.thorough):
            for name, threads, outcome in _measure(contestant, tries, options):
                record.add(name, contestant, threads, outcome)
                failed |= isinstance(outcome, RunError)
                said = f"{table.figure(outcome.rate)} steps/s" if isinstance(outcome, Result) else outcome
                print(f"{name}, {contestant}, threads {threads or 'default'}: {said}", file=sys.stderr)
    print(*record.markdown(options.cells), sep="\n")
    return int(failed)


def schedule(
    contestants: Sequence[str], cells: Sequence[str], record: Record, thorough: bool
) -> Iterator[tuple[str, Mapping[str, int | None]]]:
    """Yield a contestant with a thread count for each cell, and expect the results in `record` before going on.

    A peer starts on one CPU where an update is small, and otherwise on all. Where it is then close to the fastest
    peer, it also gets the other count, unless the update is too large for one CPU to win.
    """
    cpus, sizes = usable_cpus(), {name: needs.update for name in cells if (needs := flops(CELLS[name]))}
    first = {name: 1 if size < _MEDIUM_UPDATE else cpus for name, size in sizes.items()}
    entered = {who: [name for name in cells if not objection(who, CELLS[name])] for who in contestants}
    if "sbx" in entered and not thorough:  # JAX compiles for seconds in every cell, so one peer on it is enough
        entered["sbx"] = [name for name in entered["sbx"] if name not in entered.get("rejax", ())]

    def in_doubt(peer: str, name: str) -> bool:
        rates = record.rates(name)
        fastest = max((rate for who, rate in rates.items() if who != OURS), default=0)
        return sizes[name] < _LARGE_UPDATE and _CLOSE * rates.get(peer, 0) > fastest

    for who, names in entered.items():
        yield who, {name: None if who == OURS else first[name] for name in names}
    for who, names in entered.items():
        if who != OURS and cpus > 1:
            yield who, {name: cpus if first[name] == 1 else 1 for name in names if thorough or in_doubt(who, name)}


def _measure(
    contestant: str, tries: Mapping[str, int | None], options: argparse.Namespace
) -> Iterator[tuple[str, int | None, Result | RunError]]:
    """Run a contestant's cells, in one process for each thread count."""
    batches: dict[int | None, dict[str, Job]] = {}
    for name, threads in tries.items():
        settling = 1 if CELLS[name].name == "ppo" else 2  # one iteration of PPO makes every call many times
        batches.setdefault(threads, {})[name] = Job(CELLS[name].config, _ENDLESS, threads, options.seconds, settling)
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
    add("--seconds", type=float, default=1, metavar="S", help="how long a steady state lasts (default: 1)")
    add("--thorough", action="store_true", help="try every peer in every cell, on one CPU and on all")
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

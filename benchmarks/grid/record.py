"""The grid's results: kept in a JSON file as they come, and printed as a table."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.grid.arithmetic import flops
from benchmarks.grid.cells import CELLS, CONTESTANTS, objection
from benchmarks.speed import table
from benchmarks.speed.contestants.protocol import Result
from benchmarks.speed.processes import RunError
from benchmarks.speed.workloads import OURS


class Record:
    """For each cell and contestant, the best result of the latest command that measured it."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._fresh: set[tuple[str, str]] = set()
        self._data: dict[str, Any] = json.loads(path.read_text()) if path and path.exists() else {"cells": {}}

    def add_peak(self, peak: float) -> None:
        """Note a peak rate. The highest stays, since load can only lower one."""
        self._data |= {"machine": table.machine(), "peak_flops": max(peak, self._data.get("peak_flops", 0))}

    def add(self, cell: str, contestant: str, threads: int | None, outcome: Result | RunError) -> None:
        """Note a measurement, and save."""
        entry = {"error": str(outcome)} if isinstance(outcome, RunError) else outcome._asdict() | {"rate": outcome.rate}
        entries = self._data["cells"].setdefault(cell, {})
        if (cell, contestant) not in self._fresh or entry.get("rate", 0) > entries[contestant].get("rate", 0):
            entries[contestant] = {**entry, "threads": threads}
        self._fresh.add((cell, contestant))
        if self._path:
            partial = self._path.with_suffix(".partial")
            partial.write_text(json.dumps(self._data, indent=1) + "\n")
            partial.replace(self._path)

    def rates(self, cell: str) -> dict[str, float]:
        """Return the steps a second of each contestant that has finished the cell."""
        return {who: entry["rate"] for who, entry in self._data["cells"].get(cell, {}).items() if "rate" in entry}

    def markdown(self, cells: Iterable[str]) -> Iterator[str]:
        """Yield the table of those `cells` that have results, and under it the machine and versions."""
        names = [table.NAMES.get(contestant, contestant) for contestant in CONTESTANTS]
        yield table.header(["Cell"], [*names, "msrl over the fastest", "Limit", "msrl, % of limit"])
        measured = {name: self._data["cells"][name] for name in cells if name in self._data["cells"]}
        yield from (self._row(name, entries) for name, entries in measured.items())
        yield ""
        yield f"- Steps a second on {self._data['machine']}. Peak: {self._data['peak_flops'] / 1e9:.0f} GFLOP/s."
        finished = [pair for entries in measured.values() for pair in entries.items() if "rate" in pair[1]]
        yield from (table.credit(contestant, entry["versions"]) for contestant, entry in dict(finished).items())

    def _row(self, name: str, entries: dict[str, Any]) -> str:
        cell, rates = CELLS[name], self.rates(name)
        shown = {who: "n/a" if objection(who, cell) else "failed" if who in entries else "" for who in CONTESTANTS}
        shown |= {who: table.figure(rate) for who, rate in rates.items()}
        ours, needs = rates.pop(OURS, None), flops(cell)
        limit = needs and self._data["peak_flops"] / (needs.acting + needs.update * cell.updates_per_step)
        return table.row(
            f"`{name}`",
            *shown.values(),
            table.figure(ours / max(rates.values())) if ours and rates else "",
            table.figure(limit) if limit else "",
            f"{100 * ours / limit:.1f}" if ours and limit else "",
        )

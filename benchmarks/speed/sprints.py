"""Many short measurements of single calls: a row for each task, and a column for each contestant."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from benchmarks.speed import table
from benchmarks.speed.contestants.protocol import Job
from benchmarks.speed.processes import RunError, run_all

Task = dict[str, Any]


class Sprinter(NamedTuple):
    """A contestant. Its module gets each task as a job's config, with `label` added as `contestant`."""

    label: str
    python: Path
    is_peer: bool = True
    threads: Sequence[int | None] = (None,)
    """Each is tried, and the fastest counts."""
    enters: Callable[[Task], bool] = bool


def hold(
    title: str, module: str, sprinters: Sequence[Sprinter], tasks: Mapping[str, Task], repeats: int, seconds: float
) -> Iterator[str]:
    """Yield the table of median rates. Each sprinter whose label starts with msrl is also set over the fastest peer."""
    rates: dict[str, dict[str, float]] = {name: {} for name in tasks}
    credits = {}
    for sprinter in sprinters:
        entered = [name for name, task in tasks.items() if sprinter.enters(task)]
        for threads in sprinter.threads:
            jobs = [Job(tasks[name] | {"contestant": sprinter.label}, 0, threads, seconds) for name in entered]
            measured = []
            for outcome in run_all(sprinter.python, module, jobs * repeats):
                if isinstance(outcome, RunError):
                    raise outcome
                measured.append(outcome.rate)
                credits[sprinter.label] = table.credit(sprinter.label, outcome.versions)
            for index, name in enumerate(entered):
                rate = median(measured[index :: len(entered)])
                rates[name][sprinter.label] = max(rate, rates[name].get(sprinter.label, 0))
    labels = [sprinter.label for sprinter in sprinters]
    ours = [label for label in labels if label.startswith("msrl")]
    yield table.header([title], [*labels, *(f"{label} / fastest peer" for label in ours)])
    for name, row in rates.items():
        best = max(row.get(sprinter.label, 0) for sprinter in sprinters if sprinter.is_peer)
        cells = [table.figure(row[label]) if label in row else "n/a" for label in labels]
        yield table.row(name, *cells, *(table.figure(row[label] / best) if label in row else "" for label in ours))
    yield ""
    yield from (credits[sprinter.label] for sprinter in sprinters if sprinter.is_peer)

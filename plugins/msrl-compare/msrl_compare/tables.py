"""Lays a comparison out as tables of text, for the terminal and for the page."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msrl_compare import estimates
from msrl_compare.estimates import Estimate
from msrl_compare.results import RETURN, Comparison, Scores
from msrl_core.agent import Evaluation
from msrl_evaluation.limits import check_limits

_MOST_FOR_ALL_PAIRS = 5
_NONE = "-"


class Table(NamedTuple):
    """A title, a head and rows. The first `labels` columns hold words, and the others figures."""

    title: str
    head: list[str]
    rows: list[list[str]]
    labels: int

    def __str__(self) -> str:
        widths = [max(map(len, column)) for column in zip(self.head, *self.rows, strict=True)]
        lines = (
            [(cell.ljust if i < self.labels else cell.rjust)(widths[i]) for i, cell in enumerate(row)]
            for row in (self.head, *self.rows)
        )
        return "\n".join([self.title, *(f"  {'  '.join(line)}".rstrip() for line in lines)])


def tables(comparison: Comparison) -> Iterator[Table]:
    """Yield each task's scores and differences, and with several seeds or tasks the interquartile means."""
    for task in range(len(comparison.tasks)):
        yield _scores(comparison, task)
        if len(comparison.scores) > 1:
            yield _differences(comparison, task)
    if len(comparison.tasks) > 1 or any(len(row.runs) > 1 for row in comparison.rows):
        yield _interquartile_means(comparison)


def pairs(comparison: Comparison) -> list[tuple[Scores, Scores]]:
    """Return every pair of a few contestants, or of many the first with each other."""
    every = itertools.combinations([rows[0] for rows in comparison.scores], 2)
    count = len(comparison.scores)
    return list(every if count <= _MOST_FOR_ALL_PAIRS else itertools.islice(every, count - 1))


def label(metric: str) -> str:
    """Name a metric as one episode's figure."""
    return "return" if metric == RETURN else metric


def _scores(comparison: Comparison, number: int) -> Table:
    task = comparison.tasks[number]
    played = [each for row in comparison.rows for each in row.played[number]]
    keys, limits = list(dict.fromkeys(key for each in played for key in each.means))[1:], task.plan.limits
    head = ["policy", "checkpoint", "runs", "return", "95% interval", *keys]
    rows = []
    for row in comparison.rows:
        runs = row.played[number]
        cells = [row.name, row.checkpoint, str(len(runs)) if row.runs else ""]
        cells += _cells(estimates.mean([row.values()[number]]))
        cells += [_figure(sum(each.means.get(key, math.nan) for each in runs) / len(runs)) for key in keys]
        rows.append(cells + [_kept(runs, key, limit) for key, limit in limits.items()])
    head += [f"{key}_sum <= {limit:g}" for key, limit in limits.items()]
    return Table(f"{task.name}: means of {task.plan.settings.episodes:,} episodes", head, rows, 2)


def _differences(comparison: Comparison, number: int) -> Table:
    task, rows = comparison.tasks[number], []
    signs = {RETURN: 1} | {task.plan.settings.metric: task.plan.settings.sign}
    for (metric, sign), (first, second) in itertools.product(signs.items(), pairs(comparison)):
        found = estimates.paired_difference([first.values(metric)[number]], [second.values(metric)[number]])
        sure = found.low > 0 or found.high < 0
        better = (first if sign * found.value > 0 else second).name if sure else "unclear"
        better = "neither" if found == (0, 0, 0) else better
        rows.append([f"{first.name} - {second.name}", label(metric), better, *_cells(found, "+")])
    checkpoint = next((f", at the {row.checkpoint} checkpoint" for row in comparison.rows if row.runs), "")
    return Table(f"Paired differences{checkpoint}", ["pair", "in", "better", "difference", "95% interval"], rows, 3)


def _interquartile_means(comparison: Comparison) -> Table:
    rows = [
        [row.name, row.checkpoint, str(len(row.runs) or ""), *_cells(comparison.iqm(place, row.checkpoint))]
        for place, each in enumerate(comparison.scores)
        for row in each
    ]
    first, count = comparison.tasks[0].plan.settings.metric, len(comparison.tasks)
    what = label(first) if count == 1 else f"{count} tasks, from each task's worst run (0) to its best (1)"
    return Table(
        f"Interquartile mean over runs: {what}", ["policy", "checkpoint", "runs", "IQM", "95% interval"], rows, 2
    )


def _kept(runs: Sequence[Evaluation], key: str, limit: float) -> str:
    checks = [check_limits(each, {key: limit})[0] for each in runs]
    kept = sum(not check.excess for check in checks)
    if len(runs) > 1:
        return f"{kept} of {len(runs)}"
    return "yes" if kept else "unclear" if checks[0].mean <= limit else "no"


def _cells(estimate: Estimate, plus: str = "") -> list[str]:
    value, low, high = (f"{plus if number > 0 else ''}{_figure(number)}" for number in estimate)
    return [value, f"{low} to {high}" if math.isfinite(estimate.low) else _NONE]


def _figure(value: float) -> str:
    return _NONE if math.isnan(value) else f"{value:.3g}" if 0 < abs(value) < 1 else f"{value:.2f}"

"""Learning curves, drawn on Axes that the caller owns."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.errors import suggest
from msrl_report.history import History, Location, Series, find_runs

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RETURN = "return"
_POINTS = 2000
"""More points than this cannot be told apart in a picture, and only slow the drawing."""


def plot_run(axes: "Axes", run: Location, metric: str = RETURN) -> None:
    """Draw one run's `metric`, a column of its episodes.csv or a name in its metrics.csv.

    A column is drawn faint, under its moving mean and its evaluations.
    """
    source = History(run)
    metric = source.main_key if metric == RETURN else metric
    _check(metric, [source])
    series = source.series(metric)
    if metric not in source.episode_keys:
        axes.plot(*series, color="C0", marker=_marker(series))
    else:
        if series.steps.size:
            _draw_episodes(axes, series)
        evaluations = source.series("eval/mean_return" if metric == RETURN else f"eval/{metric}")
        if evaluations.steps.size:
            axes.plot(*evaluations, "o", color="C1", markersize=4, label="evaluation")
    _finish(axes, metric, [source])


def plot_groups(axes: "Axes", groups: Mapping[str, Location | Iterable[Location]], metric: str = RETURN) -> None:
    """Draw each group's median `metric` and its interquartile band, from the moving mean of each run.

    `groups` maps a label to a run, a folder of runs, or a list of those. The median is dotted at steps that only
    some of a group's runs cover, since those are no fair sample of it.
    """
    found = {}
    for label, given in groups.items():
        locations = [given] if isinstance(given, str | os.PathLike) else given
        found[label] = [run for location in locations for run in find_runs(location)]
    everything = [run for runs in found.values() for run in runs]
    if metric == RETURN and (offline := [run.main_key for run in everything if run.offline]):
        metric = offline[0]  # beside online runs too, since their evaluations are what compares
    _check(metric, everything)
    for label, runs in found.items():
        curves = [curve for run in runs if (curve := _smooth(run, metric)).steps.size]
        count = f"{len(curves)} of {len(runs)}" if len(curves) < len(runs) else len(runs)
        note = " (no data)" if not curves else f" ({count} runs)" if len(runs) > 1 else ""
        _draw_group(axes, curves, plain_text(f"{label}{note}"))
    _finish(axes, metric, everything)


def _draw_episodes(axes: "Axes", series: Series) -> None:
    steps, values = series
    if len(steps) <= _POINTS:
        axes.plot(steps, values, color="C0", alpha=0.25, linewidth=0.8, marker=_marker(series), label="episodes")
    else:
        starts = np.linspace(0, len(steps), _POINTS, endpoint=False, dtype=int)
        low, high = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
        axes.fill_between(steps[starts], low, high, color="C0", alpha=0.25, linewidth=0.3, label="episodes")
    if _window(len(steps)) > 1:
        axes.plot(*_moving_mean(series), color="C0", label="moving mean")


def _draw_group(axes: "Axes", curves: Sequence[Series], label: str) -> None:
    if not curves:
        axes.plot([], [], label=label)
        return
    steps = np.unique(np.concatenate([curve.steps for curve in curves]))
    steps = steps[_spread(len(steps))]
    table = np.array([np.interp(steps, *curve, left=np.nan, right=np.nan) for curve in curves])
    low, median, high = np.nanpercentile(table, [25, 50, 75], axis=0)
    complete = ~np.isnan(table).any(axis=0)
    marker = "o" if complete.sum() == 1 else None
    (line,) = axes.plot(steps, np.where(complete, median, np.nan), marker=marker, label=label)
    if len(curves) > 1:
        axes.plot(steps, median, ":", color=line.get_color())
        axes.fill_between(steps, low, high, color=line.get_color(), alpha=0.2, linewidth=0)


def _smooth(run: History, metric: str) -> Series:
    """Rows of metrics.csv are means already, so only episodes are averaged."""
    series = run.series(metric)
    return _moving_mean(series) if metric in run.episode_keys else series


def _moving_mean(series: Series) -> Series:
    """Return the mean of the episodes up to each one, over a window that starts short."""
    sums = np.concatenate([[0.0], np.cumsum(series.values)])
    ends = _spread(len(series.values)) + 1
    starts = np.maximum(ends - _window(len(series.values)), 0)
    if len(ends):  # a few long episodes must not be outweighed by many short ones from long before
        recent = series.steps[ends - 1] - series.steps[-1] / 20
        starts = np.maximum(starts, np.searchsorted(series.steps, recent))
    return Series(series.steps[ends - 1], (sums[ends] - sums[starts]) / (ends - starts))


def _window(episodes: int) -> int:
    """The customary 100 episodes, but no more than a 20th of a short run and no less than a 200th of a long one."""
    return max(1, min(100, episodes // 20), episodes // 200)


def _spread(count: int) -> Array:
    """Return evenly spread indices, the first and last among them."""
    return np.linspace(0, count - 1, min(count, _POINTS)).round().astype(np.intp)


def _marker(series: Series) -> str | None:
    return "." if len(series.steps) <= 30 else None


def _check(metric: str, runs: Sequence[History]) -> None:
    if not runs:
        raise InputError("There is nothing to plot. Give at least one run.")
    keys = {key for run in runs for key in run.keys}
    if metric not in keys:
        raise InputError(f"No metric {metric!r} was recorded. {suggest(metric, keys)}")


def _finish(axes: "Axes", metric: str, runs: Sequence[History]) -> None:
    from matplotlib.ticker import EngFormatter

    titles = {run.title for run in runs}
    if len(titles) == 1:
        axes.set_title(plain_text(titles.pop()))
    axes.set_xlabel(" or ".join(sorted({"updates" if run.offline else "environment steps" for run in runs})))
    axes.set_ylabel(plain_text(f"episode {metric}" if any(metric in run.episode_keys for run in runs) else metric))
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    if any(np.size(line.get_xdata()) for line in axes.lines):
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    else:
        axes.set(xticks=[], yticks=[])
        axes.text(0.5, 0.5, "Nothing recorded yet", ha="center", color="0.4", transform=axes.transAxes)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="best", frameon=False)


def plain_text(text: str) -> str:
    """Escape a label. Matplotlib reads `$` as the start of a formula, and hides a label that starts with `_`."""
    escaped = text.replace("$", r"\$")
    return f"\N{ZERO WIDTH SPACE}{escaped}" if text.startswith("_") else escaped

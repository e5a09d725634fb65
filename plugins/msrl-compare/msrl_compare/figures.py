"""The figures of the page. pyplot is never used, so no window opens."""

from collections.abc import Iterator

from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from msrl_compare import estimates
from msrl_compare.estimates import Estimate
from msrl_compare.results import RETURN, Comparison
from msrl_compare.tables import label, pairs
from msrl_core import Run
from msrl_report import plain_text, plot_groups

_LONGEST_LABEL = 36


def task_figures(comparison: Comparison, task: int) -> Iterator[tuple[str, Figure]]:
    """Yield a caption and a figure: the scores, and if there are runs their curves in training and in evaluation."""
    metric = comparison.tasks[task].plan.settings.metric
    yield f"Mean {label(metric)} with its 95% interval. A tick is one run.", _scores(comparison, task, metric)
    if len(comparison.scores) > 1:
        yield "Paired differences with their 95% intervals.", _differences(comparison, task, metric)
    groups = {
        place: [player.policy for player in players if isinstance(player.policy, Run)]
        for place, players in enumerate(comparison.tasks[task].players)
    }
    if not (groups := {place: runs for place, runs in groups.items() if runs}):
        return
    band = " Of several runs: the median and the interquartile band." * any(len(runs) > 1 for runs in groups.values())
    names = {place: f"{_short(comparison.scores[place][0].name)}" + "\N{ZERO WIDTH SPACE}" * place for place in groups}
    curves = {"return": "Training episodes, as a moving mean."}
    logged = [set(run.metrics) for runs in groups.values() for run in runs]
    key = f"eval/{metric if all(f'eval/{metric}' in names for names in logged) else RETURN}"
    if any(key in names for names in logged):
        curves[key] = "Evaluations during training, each run on its own episodes and its own eval.env."
    for key, caption in curves.items():
        axes = _new_axes(max(3.6, 0.9 + 0.25 * len(groups)))  # the legend must fit
        axes.set_prop_cycle(color=[_colour(place) for place in groups])
        plot_groups(axes, {names[place]: runs for place, runs in groups.items()}, key)
        axes.set_title("")
        yield caption + band, axes.figure  # type: ignore[misc]


def _scores(comparison: Comparison, task: int, metric: str) -> Figure:
    rows = [(place, row) for place, each in enumerate(comparison.scores) for row in each]
    axes = _new_axes(0.9 + 0.3 * len(rows))
    for height, (place, row) in enumerate(rows):
        scores, colour = row.values(metric)[task], _colour(place)
        _draw_estimate(axes, estimates.mean([scores]), height, colour)
        if len(scores) > 1:
            axes.plot(scores.mean(1), [height] * len(scores), "|", color=colour, markersize=11)
    names = [_short(row.name) + (f" ({row.checkpoint})" if row.runs else "") for _, row in rows]
    return _labelled(axes, names, label(metric), comparison.tasks[task].plan.settings.sign)


def _differences(comparison: Comparison, task: int, metric: str) -> Figure:
    rows = pairs(comparison)
    axes = _new_axes(0.9 + 0.3 * len(rows))
    axes.axvline(0, color="0.2", linewidth=1)
    for height, pair in enumerate(rows):
        _draw_estimate(axes, estimates.paired_difference(*([row.values(metric)[task]] for row in pair)), height, "0.3")
    names = [f"{_short(first.name)} - {_short(second.name)}" for first, second in rows]
    return _labelled(axes, names, f"difference in {label(metric)}", comparison.tasks[task].plan.settings.sign)


def _draw_estimate(axes: Axes, estimate: Estimate, height: int, colour: str) -> None:
    axes.plot(estimate[1:], [height, height], color=colour, linewidth=7, alpha=0.35, solid_capstyle="butt")
    axes.plot(estimate.value, height, "o", color=colour)


def _labelled(axes: Axes, names: list[str], quantity: str, sign: int) -> Figure:
    axes.set_yticks(range(len(names)), [plain_text(name) for name in names])
    axes.set(ylim=(len(names) - 0.5, -0.5), xlabel=plain_text(quantity) + " (lower is better)" * (sign < 0))
    axes.grid(axis="x", alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    return axes.figure  # type: ignore[return-value]


def _new_axes(height: float) -> Axes:
    return Figure(figsize=(9, height), layout="constrained").add_subplot()


def _colour(place: int) -> str:
    return to_hex(f"C{place}")


def _short(name: str) -> str:
    """A long path would leave the plot no room. Its end tells runs apart."""
    name = "".join(char if char.isprintable() else " " for char in name)
    return name if len(name) <= _LONGEST_LABEL else f"\N{HORIZONTAL ELLIPSIS}{name[1 - _LONGEST_LABEL :]}"

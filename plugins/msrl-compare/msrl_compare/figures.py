"""The figures of the page. pyplot is never used, so no window opens."""

from collections.abc import Iterator

from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from msrl_compare import estimates
from msrl_compare.results import RETURN, Comparison
from msrl_compare.tables import label
from msrl_core import Run
from msrl_report import plain_text, plot_groups

_LONGEST_LABEL = 36


def task_figures(comparison: Comparison, task: int) -> Iterator[tuple[str, Figure]]:
    """Yield a caption and a figure: the scores, and if there are runs their curves in training and in evaluation."""
    metric = comparison.tasks[task].plan.settings.metric
    yield f"Mean {label(metric)} with its 95% interval. A tick is one run.", _scores(comparison, task, metric)
    groups = {
        place: [player.policy for player in players if isinstance(player.policy, Run)]
        for place, players in enumerate(comparison.tasks[task].players)
    }
    if not (groups := {place: runs for place, runs in groups.items() if runs}):
        return
    band = " Of several runs: the median and the interquartile band." * any(len(runs) > 1 for runs in groups.values())
    names = {place: f"{_short(comparison.scores[place][0].name)}" + "\N{ZERO WIDTH SPACE}" * place for place in groups}
    curves = {"return": "Training episodes, as a moving mean."}
    if any(f"eval/{metric}" in run.metrics for runs in groups.values() for run in runs):
        curves[f"eval/{metric}"] = "Evaluations during training, each run on its own episodes."
    for key, caption in curves.items():
        axes = _new_axes(3.6)
        axes.set_prop_cycle(color=[_colour(place) for place in groups])
        plot_groups(axes, {names[place]: runs for place, runs in groups.items()}, key)
        axes.set_title("")
        yield caption + band, axes.figure  # type: ignore[misc]


def _scores(comparison: Comparison, task: int, metric: str) -> Figure:
    rows = [(place, row) for place, each in enumerate(comparison.scores) for row in each]
    axes = _new_axes(0.9 + 0.3 * len(rows))
    for height, (place, row) in enumerate(rows):
        scores, colour = row.values(metric)[task], _colour(place)
        mean, low, high = estimates.mean([scores])
        axes.plot([low, high], [height, height], color=colour, linewidth=7, alpha=0.35, solid_capstyle="butt")
        if len(scores) > 1:
            axes.plot(scores.mean(1), [height] * len(scores), "|", color=colour, markersize=11)
        axes.plot(mean, height, "o", color=colour)
    names = [plain_text(_short(row.name) + (f" ({row.checkpoint})" if row.runs else "")) for _, row in rows]
    axes.set_yticks(range(len(rows)), names)
    lower = metric != RETURN and comparison.tasks[task].plan.settings.sign < 0
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=plain_text(label(metric)) + " (lower is better)" * lower)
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

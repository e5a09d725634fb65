"""`msrl plot`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from matplotlib.figure import Figure

import msrl_core
from msrl_core import InputError
from msrl_core.notices import log
from msrl_report.curves import RETURN, plot_groups
from msrl_report.figures import new_figure, run_figure, save
from msrl_report.grid import is_grid, plot_policy
from msrl_report.history import History, is_run


def plot(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN", help="Runs, or folders of runs.")],
    metric: Annotated[
        str, typer.Option(metavar="KEY", help="The metric to plot: a column of episodes.csv or a name in metrics.csv.")
    ] = RETURN,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The PNG, SVG or PDF file to write. By default the run's curve.png, or ./plot.png for several runs.",
        ),
    ] = None,
) -> None:
    """Plot a run's learning curve, or the curves of several runs together.

    A folder of runs is a group, drawn as its median and interquartile band.

    The plot of a single run on a grid world also shows its greedy policy and values, if its agent has Q-values.
    """
    if len(runs) == 1 and is_run(runs[0]):
        figure, default = run_figure(runs[0], metric), runs[0] / "curve.png"
        if is_grid(History(runs[0]).env_config):
            _add_policy(figure, runs[0])
    else:
        figure, default = new_figure(), Path("plot.png")
        plot_groups(figure.axes[0], _labelled(runs), metric)
    save(figure, out or default)
    print(out or default)


def _add_policy(figure: Figure, run: Path) -> None:
    curve, panels = figure.axes[0], figure.add_gridspec(2, 1, height_ratios=(3, 2))
    axes = figure.add_subplot(panels[1])
    try:
        plot_policy(axes, msrl_core.load(run))
    except InputError as error:
        axes.remove()
        log.info("The policy is not drawn. %s", error)
    else:
        curve.set_subplotspec(panels[0])
        figure.set_figheight(7.5)


def _labelled(paths: Sequence[Path]) -> dict[str, Path]:
    """Label each path by its last part, or by all of it where those clash."""
    short = {path.resolve().name: path for path in paths}
    return short if len(short) == len(set(paths)) else {str(path): path for path in paths}

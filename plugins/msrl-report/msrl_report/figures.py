"""Whole figures and their files. pyplot is never used, so no window opens and a notebook's figures stay as they are."""

from pathlib import Path

from matplotlib.figure import Figure

from msrl_core import InputError
from msrl_report.curves import RETURN, plot_run

_FORMATS = (".png", ".svg", ".pdf")


def new_figure() -> Figure:
    """Return a figure with one Axes."""
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    figure.add_subplot()
    return figure


def run_figure(run: Path, metric: str = RETURN) -> Figure:
    """Return the learning curve of one run."""
    figure = new_figure()
    plot_run(figure.axes[0], run, metric)
    return figure


def save(figure: Figure, path: Path) -> None:
    """Write `figure` in the format that the suffix of `path` names."""
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"Cannot tell which format to write {path} in. End its name with {', '.join(_FORMATS)}.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=120)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place with `--out`.") from error

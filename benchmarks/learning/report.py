"""Writes the results as tables in the docs, and the curves as one picture."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.learning.cases import Case
from msrl_core import Run
from scripts.reference import DOCS, PAGES, fill, markdown_table

Results = Mapping[Case, Sequence[float]]


def table(results: Results, out: Path) -> str:
    """Return one row for each case."""
    rows = []
    for case, scores in results.items():
        verdict = "" if case.met(scores) else " **missed**"
        target = f"{case.target}{' on 4 of 5' * case.most}{verdict}" if case.target else ""
        median, each = f"**{statistics.median(scores):.4g}**", ", ".join(f"{score:.4g}" for score in scores)
        rows.append(
            (
                f"`{case.algorithm}`, {case.variant}" if case.variant else f"`{case.algorithm}`",
                case.task,
                _budget(case, out),
                case.measure.label,
                median,
                each,
                target,
                case.published,
            )
        )
    return markdown_table(
        ("Algorithm", "Environment", "Budget", "Measure", "Median", "Each seed", "Target", "Published"), rows
    )


def write_docs(results: Results, out: Path) -> None:
    """Put each case on its algorithm's page, and redraw the curves."""
    for page in {case.page for case in results if case.variant}:
        fill(DOCS / page, "results", table({c: s for c, s in results.items() if c.variant and c.page == page}, out))
    results = {case: scores for case, scores in results.items() if not case.variant}
    for page, names in {**PAGES, "learning.md": ("own-dqn",)}.items():
        if own := {case: scores for case, scores in results.items() if case.algorithm in names}:
            fill(DOCS / page, "results", table(own, out))
    _draw([case for case in results if case.algorithm != "own-dqn"], out, DOCS / "learning.png")


def _budget(case: Case, out: Path) -> str:
    if case.algorithm == "own-dqn":
        return "650 episodes"
    config = Run(out / case.name / "seed-0").config
    return f"{config['steps']:,} steps" if config["steps"] else f"{config['episodes']:,} episodes"


def _draw(cases: Sequence[Case], out: Path, path: Path) -> None:
    from matplotlib.figure import Figure

    from msrl_report import plot_groups

    by_env: dict[str, dict[str, Path]] = {}
    for case in cases:
        by_env.setdefault(case.env.removeprefix("gym:"), {})[case.algorithm] = out / case.name
    rows = -(-len(by_env) // 3)
    figure = Figure((13, 3 * rows), layout="constrained")
    for index, (env, groups) in enumerate(by_env.items(), 1):
        axes = figure.add_subplot(rows, 3, index)
        plot_groups(axes, groups, "win_rate" if env.startswith("smac") else "return")
        axes.set_title(env)
    figure.savefig(path, dpi=80)

"""Draws a study's history, and how much each setting mattered."""

import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import optuna
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances
from optuna.trial import FrozenTrial, TrialState

from msrl_runs.building import title
from msrl_tune.plan import Plan
from msrl_tune.study import excess

_GOOD_SHARE = 0.25
"""The trials whose settings are compared with the rest. Optuna's tenth is too few in a study of 50."""


def save_figures(folder: Path, plan: Plan, trials: Sequence[FrozenTrial], winner: FrozenTrial) -> None:
    """Write history.png and importance.png."""
    for name, draw in (("history", functools.partial(_history, winner=winner)), ("importance", _importance)):
        figure = Figure(figsize=(8, 4.5), layout="constrained")
        axes = figure.add_subplot()
        axes.set_title(title(plan.resolved), parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
        draw(axes, plan, sorted(trials, key=lambda trial: trial.number))
        figure.savefig(folder / f"{name}.png", dpi=120)


def importances(
    trials: Sequence[FrozenTrial], direction: Literal["maximize", "minimize"] = "maximize"
) -> dict[str, float]:
    """Return each setting's share of the importance, highest first, or nothing if the scores cannot tell.

    Pruned trials count with their last scores: without them, what makes a trial fail would be hidden.
    """
    scored = [trial for trial in trials if trial.value is not None]
    if len({trial.value for trial in scored}) < 2:
        return {}
    study = optuna.create_study(direction=direction)
    study.add_trials(
        optuna.create_trial(params=trial.params, distributions=trial.distributions, value=trial.value)
        for trial in scored
    )
    return get_param_importances(study, evaluator=PedAnovaImportanceEvaluator(target_quantile=_GOOD_SHARE))


def _history(axes: Axes, plan: Plan, trials: Sequence[FrozenTrial], winner: FrozenTrial) -> None:
    def points(state: TrialState) -> tuple[list[int], list[float]]:
        chosen = [trial for trial in trials if trial.state == state]
        return [trial.number for trial in chosen], [trial.value or 0.0 for trial in chosen]

    numbers, scores = points(TrialState.COMPLETE)
    ranked = [(-excess(trial), plan.sign * (trial.value or 0)) for trial in trials if trial.number in numbers]
    best = [plan.sign * merit for _, merit in itertools.accumulate(ranked, max)]
    axes.step([*numbers, trials[-1].number], [*best, best[-1]], "C1", where="post", label="best so far")
    axes.plot(numbers, scores, "C0o", label="complete")
    if (pruned := points(TrialState.PRUNED))[0]:
        axes.plot(*pruned, "C7o", fillstyle="none", label="pruned")
    if (failed := points(TrialState.FAIL))[0]:
        axes.plot(*failed, "C3x", transform=axes.get_xaxis_transform(), clip_on=False, label="failed")
    axes.plot(winner.number, scores[numbers.index(winner.number)], "C2*", markersize=16, label="chosen")
    axes.set(xlabel="trial", ylabel=plan.resolved.settings.eval.metric)
    axes.locator_params("x", integer=True)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _importance(axes: Axes, plan: Plan, trials: Sequence[FrozenTrial]) -> None:
    if shares := importances(trials, plan.direction):
        axes.bar_label(axes.barh(list(shares), list(shares.values())), fmt="%.2f", padding=3)
        axes.invert_yaxis()
        axes.set_xlabel(f"share of the importance for {plan.resolved.settings.eval.metric}")
    else:
        axes.set_axis_off()
        axes.text(0.5, 0.5, "No two trials differ in score.", ha="center")

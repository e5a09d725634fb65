"""What a study leaves: the best config, its scores, and a table of the trials."""

import csv
import json
import re
import shlex
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import tomli_w
from optuna.trial import FrozenTrial, TrialState

from msrl_core import Run
from msrl_core.state.files import to_json
from msrl_runs.config.layers import Table
from msrl_runs.config.plain import unstructure
from msrl_runs.config.typed import write_table
from msrl_runs.directory import write_json
from msrl_tune.plan import Plan
from msrl_tune.study import excess

TRIALS = "trials.csv"
STATES = {TrialState.COMPLETE: "complete", TrialState.PRUNED: "pruned", TrialState.FAIL: "failed"}


@attrs.frozen(kw_only=True)
class Result:
    """The outcome of a study.

    Attributes:
        config: The path of the best config, which `train` takes.
        trial: The number of the trial that won the final.
        settings: Its values of the settings that were searched.
        search_score: Its score in the search, which is biased upwards, since it was picked for that score.
        scores: Its score with each fresh seed, or None where the run failed.
        given_scores: Likewise for the config as it was given.
        over_limits: The fresh seeds with which no policy kept the algorithm's limits.
        given_over_limits: Likewise for the config as it was given.
        trials: How many were complete, pruned and failed.
    """

    directory: Path
    config: Path
    trial: int
    settings: dict[str, Any]
    metric: str
    mode: str = "max"
    search_score: float
    scores: dict[int, float | None]
    given_scores: dict[int, float | None]
    over_limits: list[int] = attrs.Factory(list)
    given_over_limits: list[int] = attrs.Factory(list)
    trials: dict[str, int]

    @property
    def score(self) -> float | None:
        """The mean of `scores`, over the runs that did not fail."""
        scores = _known(self.scores)
        return statistics.fmean(scores) if scores else None

    def save(self) -> None:
        """Write result.json."""
        write_json(Run(self.directory), "result.json", unstructure(self) | {"score": self.score})

    def __str__(self) -> str:
        trials = ", ".join(f"{number} {state}" for state, number in self.trials.items())
        sign = 1 if self.mode == "max" else -1
        best, given = (
            _merit(self.scores, self.over_limits, sign),
            _merit(self.given_scores, self.given_over_limits, sign),
        )
        no_gain, worse = _known(self.given_scores) and best <= given, best < given
        advice = "Keep that one, or train the search's best with" if worse else "Train it with"
        return "\n".join(
            [
                f"Trials: {trials}. The best is trial {self.trial}:",
                *(f"  {key} = {_shown(value)}" for key, value in self.settings.items()),
                f"{self.metric} on fresh seeds:",
                f"  best config   {_summed_up(self.scores, self.over_limits)}",
                f"  given config  {_summed_up(self.given_scores, self.given_over_limits)}",
                *(["The search found nothing better than the config that you gave."] if no_gain else []),
                f"{advice}: msrl train {shlex.quote(str(self.config))}",
            ]
        )


def counts(trials: Sequence[FrozenTrial]) -> dict[str, int]:
    """Return how many trials ended in each way."""
    return {name: sum(trial.state == state for trial in trials) for state, name in STATES.items()}


def write_best(folder: Path, config: Table) -> Path:
    """Write best.toml or, if the config holds a null, which TOML lacks, best.json. Return its path."""
    plain = {key: value for key, value in write_table(config).items() if (key, value) != ("seeds", None)}
    toml, other = folder / "best.toml", folder / "best.json"
    try:
        path, stale, text = toml, other, tomli_w.dumps(plain)
    except TypeError:
        path, stale, text = other, toml, to_json(plain, indent=2) + "\n"
    path.write_text(text, "utf-8")
    stale.unlink(missing_ok=True)
    return path


def write_trials(folder: Path, plan: Plan, trials: Sequence[FrozenTrial]) -> None:
    """Write a row for each trial. A pruned trial's score is its last. With limits, a last column says who kept them."""
    limited = bool(plan.resolved.algorithm.limits())
    with (folder / TRIALS).open("w", newline="", encoding="utf-8") as file:
        rows = csv.writer(file)
        rows.writerow(
            ["trial", "state", "score", "seeds", "trained_steps", *plan.space, "error", *["kept_limits"] * limited]
        )
        for trial in sorted(trials, key=lambda trial: trial.number):
            notes, values = trial.user_attrs, unstructure(plan.values(trial.params)).values()
            seeds = " ".join(map(str, plan.trial_seeds(trial.number)))
            row = trial.number, STATES[trial.state], trial.value, seeds, notes.get("steps"), *values, notes.get("error")
            kept = trial.state == TrialState.COMPLETE and not excess(trial)
            rows.writerow([*map(_cell, row), *[kept] * limited])


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that begins with a sign as a formula."""
    if isinstance(value, list | dict):
        return json.dumps(value)
    return f"'{value}" if isinstance(value, str) and re.match(r"[-=+@\s]", value) else value


def _known(scores: Mapping[int, float | None]) -> list[float]:
    return [score for score in scores.values() if score is not None]


def _merit(scores: Mapping[int, float | None], over_limits: Sequence[int], sign: int) -> tuple[int, int, float]:
    """A mean over the seeds that did not fail flatters a config that fails more often."""
    known = _known(scores)
    return len(known), -len(over_limits), sign * statistics.fmean(known or [0])


def _summed_up(scores: Mapping[int, float | None], over_limits: Sequence[int]) -> str:
    known = _known(scores)
    parts = [f"{statistics.fmean(known):.4g} (from {min(known):.4g} to {max(known):.4g})"] if known else []
    if failed := len(scores) - len(known):
        parts.append(f"{failed} of {len(scores)} runs failed")
    if over_limits:
        parts.append(f"{len(over_limits)} of {len(scores)} runs did not satisfy the limits")
    return ", ".join(parts)


def _shown(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else json.dumps(unstructure(value))

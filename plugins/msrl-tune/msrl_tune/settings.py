"""The `tune` table of a config."""

from typing import Any, Literal

import attrs

from msrl_core import setting

DEFAULT_TRIALS = 50
DEFAULT_FINALISTS = 8


@attrs.frozen(kw_only=True)
class TuneSettings:
    space: dict[str, Any] | None = setting(None, "The settings to search. By default, the algorithm's own space.")
    search: Literal["tpe", "random", "grid", "genetic"] = setting("tpe", "How each trial's settings are chosen.")
    trials: int | None = setting(
        None, f"Trials in all, pruned and failed ones too. By default {DEFAULT_TRIALS}, or a whole grid.", at_least=1
    )
    seeds: int | None = setting(
        None, "How many seeds a trial trains with, each trial with its own. By default one.", at_least=1, at_most=1000
    )
    evaluations: int = setting(5, "Evaluations in each run of a trial, evenly spaced.", at_least=1, at_most=1000)
    prune: bool = setting(True, "Stop a trial that falls behind the median of the complete ones.")
    prune_after: float = setting(0.3, "The share of a run's budget in which it is not pruned.", at_least=0, at_most=1)
    finalists: int | None = setting(
        None,
        f"Top trials that train again, to choose the best. By default a fifth of all, at most {DEFAULT_FINALISTS}.",
        at_least=1,
        at_most=1000,
    )
    fresh_seeds: int = setting(
        5, "Seeds that no trial used, to score the best and the given config on.", at_least=1, at_most=10_000
    )
    points: int = setting(3, "For a grid, the values taken from a range that has no step.", at_least=2, at_most=1000)
    population: int = setting(10, "For genetic search, the complete trials in a generation.", at_least=2)

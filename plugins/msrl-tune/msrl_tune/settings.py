"""The `tune` table of a config."""

from typing import Any, Literal

import attrs

from msrl_core import setting

DEFAULT_TRIALS = 50
DEFAULT_FINALISTS = 8


@attrs.frozen(kw_only=True)
class TuneSettings:
    space: dict[str, Any] | None = setting(
        None, "The search space: the settings to tune, and their ranges. By default the algorithm's own."
    )
    search: Literal["tpe", "random", "grid", "genetic"] = setting(
        "tpe", "The sampler that chooses each trial's settings."
    )
    trials: int | None = setting(
        None,
        f"The total number of trials, including pruned and failed ones. By default {DEFAULT_TRIALS}, or the whole "
        "grid.",
        at_least=1,
    )
    seeds: int | None = setting(
        None,
        "The number of seeds that each trial trains with. Trials do not share seeds. By default 1.",
        at_least=1,
        at_most=1000,
    )
    evaluations: int = setting(
        5, "The number of evenly spaced evaluations in each run of a trial.", at_least=1, at_most=1000
    )
    prune: bool = setting(True, "Stop a trial early if it falls below the median of the completed trials.")
    prune_after: float = setting(
        0.3, "The fraction of a run's budget that must pass before it can be pruned.", at_least=0, at_most=1
    )
    finalists: int | None = setting(
        None,
        "The number of top trials that are trained again to choose the best. By default a fifth of the trials, up to "
        f"{DEFAULT_FINALISTS}.",
        at_least=1,
        at_most=1000,
    )
    fresh_seeds: int = setting(
        5,
        "The number of new seeds on which the best settings are compared with the original config.",
        at_least=1,
        at_most=10_000,
    )
    points: int = setting(
        3, "For grid search, the number of values taken from a range that has no step.", at_least=2, at_most=1000
    )
    population: int = setting(10, "For genetic search, the number of completed trials in each generation.", at_least=2)

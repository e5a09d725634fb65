"""The settings and the result of an evaluation."""

import math
import statistics
from typing import Any

import attrs

from msrl_core.config.settings import setting

__all__ = ["EvalSettings"]


@attrs.frozen
class Evaluation:
    """The episodes of one evaluation.

    Attributes:
        info: The mean of each recorded `info` key. One that is only ever 0 or 1 is a rate over all episodes. Any other
            is averaged over the episodes that gave it, and is NaN if an episode was cut before it did.
        unfinished: How many episodes were cut because they did not end.
    """

    returns: list[float]
    lengths: list[int]
    info: dict[str, float]
    unfinished: int

    @property
    def mean_return(self) -> float:
        """The mean of `returns`."""
        return statistics.fmean(self.returns)

    def to_json(self) -> dict[str, Any]:
        """Return what `msrl eval --json` prints, with None for a mean that is not finite."""
        info = {key: mean if math.isfinite(mean) else None for key, mean in self.info.items()}
        return {"mean_return": self.mean_return, "returns": self.returns, "lengths": self.lengths, **info}


@attrs.frozen(kw_only=True)
class EvalSettings:
    every: int | None = setting(
        None, "Steps between evaluations; 0 switches them off. By default, 20 times a run.", at_least=0
    )
    episodes: int = setting(10, "Episodes in each evaluation.", at_least=1, at_most=100_000)
    max_steps: int | None = setting(
        None, "Where to cut an episode. By default the environment's limit, or 10,000 if it has none.", at_least=1
    )
    metric: str = setting("mean_return", "What the best checkpoint is highest in: mean_return or a key of log_info.")
    stop_at: float | None = setting(None, "Stop training once the metric reaches this.")

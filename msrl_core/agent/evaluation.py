"""The result of an evaluation."""

import math
import statistics
from typing import Any

import attrs


@attrs.frozen
class Evaluation:
    """The results of an evaluation: each episode's return and length, and the values from `info`.

    Attributes:
        info: The mean of each recorded `info` key. One that is only ever 0 or 1 is a rate over all episodes. Any other
            is averaged over the episodes that gave it, and is NaN if one was truncated before it did.
        unfinished: The number of episodes that were truncated at `eval.max_steps`.
        sums: For each key of `info` that has a limit and that some step gave, its sum in each episode.
        values: For each key in `info`, its last value in each episode, or NaN where the episode did not give it.
    """

    returns: list[float]
    lengths: list[int]
    info: dict[str, float]
    unfinished: int
    sums: dict[str, list[float]] = attrs.Factory(dict)
    values: dict[str, list[float]] = attrs.field(factory=dict, eq=False, repr=False)

    @property
    def mean_return(self) -> float:
        """The mean of `returns`."""
        return statistics.fmean(self.returns)

    @property
    def means(self) -> dict[str, float]:
        """`mean_return`, the means in `info`, and the mean of each of `sums` as `<key>_sum`."""
        sums = {f"{key}_sum": sum(each) / len(each) for key, each in self.sums.items()}
        return {"mean_return": self.mean_return, **self.info, **sums}

    def to_json(self) -> dict[str, Any]:
        """Return what `msrl eval --json` prints, with None for a mean that is not finite."""
        means = {key: mean if math.isfinite(mean) else None for key, mean in self.means.items()}
        return {"mean_return": self.mean_return, "returns": self.returns, "lengths": self.lengths, **means}

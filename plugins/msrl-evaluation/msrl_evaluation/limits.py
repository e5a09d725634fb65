"""Checks a policy against cost limits, allowing for the sampling noise of a few episodes."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from msrl_core.agent import Evaluation

__all__ = ["LimitCheck", "check_limits", "total_excess"]

CONFIDENCE = 0.95


class LimitCheck(NamedTuple):
    """One key's mean episode sum against its limit. `upper` is that mean's one-sided 95% confidence bound."""

    key: str
    limit: float
    mean: float
    upper: float

    @property
    def excess(self) -> float:
        """How far `upper` exceeds the limit, as a fraction of the limit (or of 1, if that is 0), or else 0."""
        return max(self.upper - self.limit, 0) / (abs(self.limit) or 1) if math.isfinite(self.upper) else math.inf

    def __str__(self) -> str:
        verdict = "over its limit of" if self.excess else "within its limit of"
        if self.excess and self.mean <= self.limit:
            verdict = f"but may be up to {self.upper:.4g}, over its limit of"
        return f"{self.key} sums to {self.mean:.4g} an episode, {verdict} {self.limit:g}"


def check_limits(played: Evaluation, limits: Mapping[str, float]) -> list[LimitCheck]:
    """Return a `LimitCheck` for each limit. It uses a confidence bound, since a mean at the limit is often over it."""
    checks = []
    for key, limit in limits.items():
        sums = played.sums.get(key, [0.0])
        mean = sum(sums) / len(sums)
        checks.append(LimitCheck(key, float(limit), mean, mean + standard_margin(sums, CONFIDENCE)))
    return checks


def total_excess(checks: Sequence[LimitCheck]) -> float:
    """Return the total violation of the limits, which is 0 if all are satisfied."""
    return math.fsum(check.excess for check in checks)


def standard_margin(values: Sequence[float], quantile: float) -> float:
    """Return the standard error of the mean of `values`, times that quantile of Student's t. It is 0 for one value."""
    from scipy.special import stdtrit

    if (count := len(values)) < 2:
        return 0.0
    return float(stdtrit(count - 1, quantile) * np.std(values, ddof=1) / math.sqrt(count))

"""Means, paired differences and interquartile means, each with its 95% interval."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from msrl_core.arrays import Array

RESAMPLES = 50_000
"""As in rliable."""
_VALUES_AT_ONCE = 1 << 20


class Estimate(NamedTuple):
    """An estimate and the ends of its 95% confidence interval, which are NaN if there is too little data."""

    value: float
    low: float
    high: float


def mean(tasks: Sequence[Array]) -> Estimate:
    """Return the mean score, given `[runs, episodes]` for each task. Its interval covers both seeds and episodes."""
    samples = [sample for scores in tasks for sample in (scores.mean(0), scores.mean(1))]
    return _with_interval(float(np.mean([scores.mean() for scores in tasks])), samples, len(tasks))


def paired_difference(first: Sequence[Array], second: Sequence[Array]) -> Estimate:
    """Return the mean of `first` minus that of `second`, whose episodes are the same and whose runs are independent."""
    differences = [a.mean(0) - b.mean(0) for a, b in zip(first, second, strict=True)]
    samples = [*differences, *(scores.mean(1) for scores in (*first, *second))]
    return _with_interval(float(np.mean([each.mean() for each in differences])), samples, len(differences))


def interquartile_mean(tasks: Sequence[Array]) -> Estimate:
    """Return the mean of the middle half of all runs' scores, given `[runs]` for each task.

    Its interval is a percentile bootstrap that resamples the runs within each task (Agarwal et al. 2021,
    arXiv:2108.13264).
    """
    value = float(_middle_mean(scores := np.concatenate(tasks)))
    if len(scores) == len(tasks):
        return Estimate(value, math.nan, math.nan)
    generator, count = np.random.default_rng(0), min(max(_VALUES_AT_ONCE // len(scores), 1), RESAMPLES)
    resampled = [
        _middle_mean(np.concatenate([generator.choice(runs, (count, len(runs))) for runs in tasks], axis=1))
        for _ in range(-(-RESAMPLES // count))
    ]
    return Estimate(value, *np.percentile(np.concatenate(resampled), [2.5, 97.5]).tolist())


def _middle_mean(scores: Array) -> Array:
    count = scores.shape[-1]
    return np.sort(scores)[..., count // 4 : count - count // 4].mean(-1)


def _with_interval(value: float, samples: Sequence[Array], tasks: int) -> Estimate:
    """Add the squared standard errors of independent `samples`, with Welch and Satterthwaite's degrees of freedom.

    With one sample of more than one value, this is Student's interval.
    """
    parts = [(sample.var(ddof=1) / len(sample), len(sample) - 1) for sample in samples if len(sample) > 1]
    variance = sum(part for part, _ in parts) if parts else math.nan
    margin = variance
    if variance > 0:
        freedom = 1 / sum((part / variance) ** 2 / count for part, count in parts)
        margin = stdtrit(freedom, 0.975) * math.sqrt(variance) / tasks
    return Estimate(value, float(value - margin), float(value + margin))

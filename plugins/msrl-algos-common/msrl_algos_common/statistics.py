"""Running statistics for standardising observations. No constant in them has a unit."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_core.arrays import Array, Shape
from msrl_core.kernels import Call, bind, kernel
from msrl_core.state import Stateful

CLIP = 10.0
"""Standardised observations are kept within this many deviations."""


class Moments(Stateful):
    """The mean and variance of each of `size` features, by Welford's method."""

    def __init__(self, size: int) -> None:
        self.count, self.mean, self.squares = np.zeros(1), np.zeros(size), np.zeros(size)

    def observer(self, rows: Array) -> Call:
        """Return a call that takes in what `rows` then holds."""
        return bind(_observe, self.count, self.mean, self.squares, rows.reshape(-1, len(self.mean)))

    def deviation(self) -> Array:
        """Return what each feature is to be divided by."""
        return np.sqrt(self.squares / max(self.count.item(), 1))

    def inverse_deviation(self) -> Array:
        """Return 1 / deviation, or 0 for a feature that has never varied, and so has taught a network nothing."""
        deviation = self.deviation()
        return np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > np.finfo(np.float32).tiny)

    def state_parts(self) -> Mapping[str, Any]:
        return {"count": self.count, "mean": self.mean, "squares": self.squares}


class EntityMoments(Moments):
    """The moments of each column of a table, over all its rows but those of zeros, which are padding."""

    def observer(self, rows: Array) -> Call:
        return bind(_observe_entities, self.count, self.mean, self.squares, rows.reshape(-1, len(self.mean)))


class RangeMoments(Moments):
    """Moments, and the least and greatest value of each feature."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.low, self.high = np.zeros(size), np.zeros(size)

    def observer(self, rows: Array) -> Call:
        rows = rows.reshape(-1, len(self.mean))
        return bind(_observe_with_range, self.count, self.mean, self.squares, self.low, self.high, rows)

    def state_parts(self) -> Mapping[str, Any]:
        return {**super().state_parts(), "low": self.low, "high": self.high}


class GridMoments(RangeMoments):
    """Moments for pixels and codes, where a rare value is no outlier: nothing that has been seen is clipped.

    Args:
        pooled: The axes of `shape` along which cells share a deviation: a picture's height and width. A cell whose
            whole range is smaller than that deviation is taken to have units of its own.
    """

    def __init__(self, shape: Shape, pooled: tuple[int, ...]) -> None:
        super().__init__(int(np.prod(shape)))
        self._shape, self._pooled = shape, pooled

    def deviation(self) -> Array:
        peak = np.maximum(self.high - self.mean, self.mean - self.low).reshape(self._shape)
        variance = np.square(super().deviation()).reshape(self._shape).mean(self._pooled, keepdims=True)
        shared = np.maximum(np.sqrt(variance), peak.max(self._pooled, keepdims=True) / CLIP)
        return np.where(peak > 0, np.minimum(shared, peak), shared).reshape(-1)


@kernel(forceinline=True)
def _observe(count: Array, mean: Array, squares: Array, rows: Array) -> None:
    for row in range(len(rows)):
        count[0] += 1
        share = 1 / count[0]
        for i in range(len(mean)):
            change = rows[row, i] - mean[i]
            mean[i] += change * share
            squares[i] += change * (rows[row, i] - mean[i])


@kernel
def _observe_with_range(count: Array, mean: Array, squares: Array, low: Array, high: Array, rows: Array) -> None:
    if not count[0]:
        for i in range(len(mean)):
            low[i] = high[i] = rows[0, i]
    _observe(count, mean, squares, rows)
    for row in range(len(rows)):
        for i in range(len(mean)):
            low[i], high[i] = min(low[i], rows[row, i]), max(high[i], rows[row, i])


@kernel
def _observe_entities(count: Array, mean: Array, squares: Array, rows: Array) -> None:
    for row in range(len(rows)):
        for value in rows[row]:
            if value:
                _observe(count, mean, squares, rows[row : row + 1])
                break

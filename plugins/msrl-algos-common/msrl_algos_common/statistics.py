"""Running statistics for normalising observations and rewards."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_core.arrays import Array
from msrl_core.kernels import Call, bind, helper, kernel
from msrl_core.state import Stateful

CLIP = 10.0
"""Normalised values are kept within this many deviations."""


class Moments(Stateful):
    """The mean and variance of each of `size` features, by Welford's method."""

    def __init__(self, size: int) -> None:
        self.count, self.mean, self._squares = np.zeros(1), np.zeros(size), np.zeros(size)

    def observer(self, rows: Array) -> Call:
        """Return a call that takes in what `rows` then holds."""
        return bind(_observe, self.count, self.mean, self._squares, rows.reshape(len(rows), -1))

    def return_observer(self, returns: Array, reward: Array, done: Array, gamma: float) -> Call:
        """Return a call that adds a step to each copy's discounted return in `returns`, and takes those in."""
        return bind(_observe_returns, self.count, self.mean, self._squares, returns[:, None], reward, done, gamma)

    def inverse_deviation(self) -> Array:
        """Return 1 / deviation, which is 1 until something has been seen."""
        return 1 / np.sqrt((self._squares + 1e-4) / (self.count + 1e-4) + 1e-8)

    def state_parts(self) -> Mapping[str, Any]:
        return {"count": self.count, "mean": self.mean, "squares": self._squares}


@helper
def scaled_reward(reward: float, scale: float) -> float:
    """Return a reward as it is learned from. A scale of 0 means that rewards are not normalised."""
    return min(max(reward * scale, -CLIP), CLIP) if scale else reward


@helper
def _add(count: Array, mean: Array, squares: Array, rows: Array) -> None:
    for row in range(len(rows)):
        count[0] += 1
        share = 1 / count[0]
        for i in range(len(mean)):
            change = rows[row, i] - mean[i]
            mean[i] += change * share
            squares[i] += change * (rows[row, i] - mean[i])


@kernel
def _observe(count: Array, mean: Array, squares: Array, rows: Array) -> None:
    _add(count, mean, squares, rows)


@kernel
def _observe_returns(
    count: Array, mean: Array, squares: Array, returns: Array, reward: Array, done: Array, gamma: float
) -> None:
    for copy in range(len(done)):
        returns[copy, 0] = gamma * returns[copy, 0] + reward[copy]
    _add(count, mean, squares, returns)
    for copy in range(len(done)):
        if done[copy]:
            returns[copy, 0] = 0

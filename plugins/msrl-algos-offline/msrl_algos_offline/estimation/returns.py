"""Lays out a data set's rewards for a fit of discounted returns. This module does not import MindSpore."""

import numpy as np

from msrl_core.arrays import Array
from msrl_core.kernels import kernel
from msrl_data import Dataset

_FEW_EPISODES, _HORIZONS_BETWEEN_STARTS = 5, 5
_SHARE_AT_LIMIT = 0.1


class Returns:
    """Writes the value at each step as `offset + scale * v`, where `v` is near 1 in size whatever the rewards' units.

    The greatest length is a time limit if an episode was cut there, or if many have it. Returns end there as the logs'
    own do, so the time left is an input of the fit. An earlier cut has no known outcome.

    Attributes:
        limit: The time limit, or None if there is no sign of one.
        time_left: `[N]`, the discounted steps before the limit, as a share of those at the first step.
        rows: The steps whose outcome is known.
        reward, discount: `[N]` each, such that `v = reward + discount * next v`.
        low, high: `[N]` each, the least and the greatest `v` that the logged rewards allow.
        starts: The steps that returns are reported from: each episode's first, and in a few long ones some more.
    """

    def __init__(self, data: Dataset, gamma: float) -> None:
        rewards, last, lengths = data.require_rewards().astype(np.float64), data.last_rows, data.lengths
        time = np.arange(len(data)) - np.repeat(data.starts[:-1], lengths)
        longest = lengths == lengths.max()
        at_limit = longest & (~data.terminated[last] | (longest.sum() > max(_SHARE_AT_LIMIT * data.episodes, 1)))
        self.limit = int(lengths.max()) if at_limit.any() else None
        self._cuts = last[~at_limit & ~data.terminated[last]]
        self.rows = np.setdiff1d(np.arange(len(data)), self._cuts)
        self.discount = np.full(len(data), float(gamma))
        self.discount[last] = 0

        left = self.limit - time if self.limit else np.full(len(data), np.inf if gamma < 1 else lengths.max())
        horizon = (1 - gamma**left) / (1 - gamma) if gamma < 1 else left.astype(np.float64)
        self.time_left = horizon / horizon.max()
        paid = horizon - self.discount * np.roll(horizon, -1)  # by each step, of a constant reward's value
        mean = rewards[self.rows].sum() / paid[self.rows].sum()
        centred = rewards - mean * paid
        centred[self._cuts] = 0
        self.offset = mean * horizon
        self.scale = max(self._sums(centred).std(), centred.std(), 1e-9 * abs(mean)) or 1.0
        self.reward = centred / self.scale
        ends = [rewards.min(), rewards.max(), *[0.0] * bool(data.terminated.any())]
        self.low, self.high = ((end - mean) * horizon / self.scale for end in (min(ends), max(ends)))
        spacing = round(_HORIZONS_BETWEEN_STARTS / (1 - gamma)) if gamma < 1 else len(data)
        self.starts = np.flatnonzero(time % spacing == 0) if data.episodes < _FEW_EPISODES else data.starts[:-1]

    def mean_at_starts(self, values: Array) -> float:
        """Return the mean over `starts` of these `v` `[N]`, in the rewards' units."""
        return float((self.offset + self.scale * np.clip(values, self.low, self.high))[self.starts].mean())

    def logged(self, values: Array) -> float:
        """Return the logs' own mean discounted return. After an early cut it goes on with these `v` `[N]`."""
        reward = self.reward.copy()
        reward[self._cuts] = values[self._cuts]
        return self.mean_at_starts(self._sums(reward))

    def _sums(self, reward: Array) -> Array:
        sums = reward.copy()
        _sum_backwards(sums, self.discount)
        return sums


@kernel
def _sum_backwards(sums: Array, discount: Array) -> None:
    for row in range(len(sums) - 2, -1, -1):
        sums[row] += discount[row] * sums[row + 1]

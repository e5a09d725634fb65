"""Lagrange multipliers that follow the costs of finished episodes. No constant here has a unit.

Each is moved by a proportional-integral controller (Stooke et al. 2020, arXiv:2007.03964), in its logarithm, so that it
finds any exchange rate between cost and reward. The error is measured against its own recent size.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_core.arrays import Array
from msrl_core.kernels import Call, bind, kernel
from msrl_core.progress import Progress
from msrl_core.state import Stateful

_INTEGRAL, _PROPORTIONAL = 0.1, 0.3
_SMALL, _LARGE = 0.1, 1e3
"""Multipliers in units of the reward's deviation over the cost's: where growth turns exponential, and the greatest."""
_MEMORY, _SMOOTHING = 0.95, 0.5
_MARGIN, _SPREAD_MARGIN = 0.03, 0.25
_FLOOR = 0.1


class Multipliers(Stateful):
    """One multiplier for each limit.

    Args:
        period: The fewest steps between two moves.

    Attributes:
        values: The multipliers, in reward for a unit of cost.
        recent: The mean costs of the episodes that the last move went by.
    """

    def __init__(self, limits: Array, copies: int, period: int) -> None:
        self._limits, self._period, keys = limits, period, len(limits)
        self.values, self.recent, self._integral, self._error, self._worst = np.zeros((5, keys))
        self._running, self._last = np.zeros((copies, keys)), np.zeros(1, np.int64)
        self._steps = np.zeros((3, keys + 1))
        self._episodes = np.zeros((3, keys))
        self._sizes = np.zeros((3, keys))

    def charger(self, reward: Array, paid: Array, costs: Array, done: Array, idle: Array) -> Call:
        """Return a call that takes `costs` `[copies, keys]` off `reward`, writes what was `paid`, and counts the step.

        It returns True, having done nothing, if a cost is not finite.
        """
        return bind(_charge, reward, paid, costs, done, idle, self.values, self._running, self._steps, self._episodes)

    def forget_episodes(self) -> None:
        """Drop the costs of the episodes under way."""
        self._running[...] = 0

    def follow(self, progress: Progress) -> None:
        """Move, if a period has passed and an episode has ended."""
        if progress.steps - self._last.item() < self._period or not self._episodes.item(0):
            return
        count, mean, squares = self._episodes
        self.recent[...] = mean
        self._sizes[:2] = _MEMORY * self._sizes[:2] + (count - 1, squares)
        spread = np.sqrt(self._sizes[1] / np.maximum(self._sizes[0], 1))
        margin = np.minimum(_MARGIN * abs(self._limits) + _SPREAD_MARGIN * spread, 0.5 * abs(self._limits))
        error = mean - (self._limits - margin)
        self._sizes[2] += (1 - _MEMORY) * (abs(error) - self._sizes[2])
        self._worst[...] = np.maximum(self._worst, abs(error))
        size = np.maximum(
            np.maximum(self._sizes[2], _FLOOR * np.minimum(self._worst, abs(self._limits))), abs(error) / 2
        )
        signal = np.divide(error, size, out=np.zeros_like(error), where=size > 0)
        if progress.updates:
            self._error += _SMOOTHING * (signal - self._error)
            rate = self._exchange_rate()
            small = _SMALL * rate
            self._integral[...] = np.clip(
                (self._integral + small) * np.exp(_INTEGRAL * signal) - small, 0, _LARGE * rate
            )
            self.values[...] = np.maximum((self._integral + small) * np.exp(_PROPORTIONAL * self._error) - small, 0)
        self._episodes[...], self._last[...] = 0, progress.steps

    def state_parts(self) -> Mapping[str, Any]:
        names = (
            "values",
            "recent",
            "_integral",
            "_error",
            "_worst",
            "_running",
            "_last",
            "_steps",
            "_episodes",
            "_sizes",
        )
        return {name.lstrip("_"): getattr(self, name) for name in names}

    def _exchange_rate(self) -> Array:
        count, mean, squares = self._steps
        deviation = np.sqrt(squares / count)
        scale = np.where(deviation > 1e-6 * abs(mean), deviation, abs(mean))
        scale[scale == 0] = 1
        return scale[-1] / scale[:-1]


@kernel(forceinline=True)
def _add(moments: Array, column: int, value: float) -> None:
    """Take a value into a column of count, mean and summed squared deviations, by Welford's method."""
    moments[0, column] += 1
    change = value - moments[1, column]
    moments[1, column] += change / moments[0, column]
    moments[2, column] += change * (value - moments[1, column])


@kernel
def _charge(
    reward: Array,
    paid: Array,
    costs: Array,
    done: Array,
    idle: Array,
    multipliers: Array,
    running: Array,
    steps: Array,
    episodes: Array,
) -> bool:
    for cost in costs.flat:
        if not np.isfinite(cost):
            return True
    for copy in range(len(reward)):
        paid[copy] = 0.0
        if idle[copy]:
            continue
        _add(steps, len(multipliers), reward[copy])
        for key in range(len(multipliers)):
            _add(steps, key, costs[copy, key])
            paid[copy] += multipliers[key] * costs[copy, key]
            running[copy, key] += costs[copy, key]
            if done[copy]:
                _add(episodes, key, running[copy, key])
                running[copy, key] = 0.0
        reward[copy] -= paid[copy]
    return False

"""Lagrange multipliers that follow the costs of finished episodes. No constant here has a unit.

A proportional-integral controller (Stooke et al. 2020, arXiv:2007.03964) moves each one's logarithm, so it can reach
any exchange rate between cost and reward. Its input is the excess cost, divided by the recent size of that excess.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_core.arrays import Array
from msrl_core.kernels import Call, bind, helper, kernel
from msrl_core.progress import Progress
from msrl_core.state import Stateful

_INTEGRAL, _PROPORTIONAL, _SMOOTHING = 0.1, 0.3, 0.5
_SMALL, _LARGE = 0.1, 1e3
"""In units of the reward's deviation over the cost's: where a multiplier's growth turns exponential, and its cap."""
_MARGIN, _MARGIN_OF_SPREAD, _MOST_MARGIN = 0.03, 0.25, 0.5
"""The aim is below the limit by this share of it, plus this share of the episodes' deviation, up to this share."""
_MOVES_REMEMBERED, _MOVES_OF_TREND, _EPISODES_REMEMBERED = 20, 8, 100
_LEAST_SIZE, _LEAST_GAIN, _MOST_SIGNAL = 0.2, 0.2, 2.0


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
        self._controller = np.zeros((9, keys))
        self.values, self.recent, self._integral, self._smoothed, self._size, self._worst, self._owed = (
            self._controller[:7]
        )
        self._trend = self._controller[7:]  # the recent means of the signal and of its size
        self._running, self._moved_at = np.zeros((copies, keys)), np.zeros(1, np.int64)
        self._steps = np.zeros((3, keys + 1))  # moments of each cost in a step, and last of the reward
        self._episodes = np.zeros((3, keys))  # moments of the episodes since the last move
        self._spread = np.zeros((2, keys))  # decaying sums of estimates of their variance, and of the weights
        self._previous = np.zeros(
            (2, copies, keys)
        )  # the costs of each copy's last episode, and whether it has had one

    def charger(self, reward: Array, paid: Array, costs: Array, done: Array, idle: Array) -> Call:
        """Return a call that takes `costs` `[copies, keys]` off `reward`, writes what was `paid`, and counts the step.

        It returns True, having done nothing, if a cost is not finite.
        """
        counted = self._running, self._steps, self._episodes, self._spread, self._previous
        return bind(_charge, reward, paid, costs, done, idle, self.values, *counted)

    def forget_episodes(self) -> None:
        """Drop the costs of the episodes under way."""
        self._running[...] = 0

    def follow(self, progress: Progress) -> None:
        """Move, if a period has passed, an episode has ended and learning has begun."""
        if progress.steps - self._moved_at.item() < self._period or not self._episodes.item(0):
            return
        self.recent[...] = self._episodes[1]
        if progress.updates:
            signal, rate = self._damped(self._signal()), self._exchange_rate()
            small = _SMALL * rate
            self._smoothed += _SMOOTHING * (signal - self._smoothed)
            self._integral[...] = ((self._integral + small) * np.exp(_INTEGRAL * signal) - small).clip(0, _LARGE * rate)
            self.values[...] = ((self._integral + small) * np.exp(_PROPORTIONAL * self._smoothed) - small).clip(0)
        self._episodes[...], self._moved_at[...] = 0, progress.steps

    def state_parts(self) -> Mapping[str, Any]:
        counted = {"running": self._running, "steps": self._steps, "episodes": self._episodes, "spread": self._spread}
        return {"controller": self._controller, "moved_at": self._moved_at, "previous": self._previous, **counted}

    def _signal(self) -> Array:
        """Return the scaled excess. What noise puts past its bound is owed to later moves, so rare costs count."""
        spread, limits = np.sqrt(self._spread[0] / np.maximum(self._spread[1], 1)), abs(self._limits)
        margin = np.minimum(_MARGIN * limits + _MARGIN_OF_SPREAD * spread, _MOST_MARGIN * limits)
        excess, noise = self.recent - (self._limits - margin), spread / np.sqrt(self._episodes[0])
        self._worst[...] = np.maximum(self._worst, abs(excess))
        self._size += (abs(excess) - self._size) / _MOVES_REMEMBERED
        size = np.maximum.reduce([self._size, noise, _LEAST_SIZE * np.minimum(self._worst, limits)])
        taken = (excess + self._owed).clip(-_MOST_SIGNAL * size, _MOST_SIGNAL * size)
        self._owed[...] = (excess + self._owed - taken).clip(-10 * noise, 10 * noise)
        return np.divide(taken, size, out=np.zeros_like(size), where=size > 0)

    def _damped(self, signal: Array) -> Array:
        """Weaken a signal that keeps changing its sign, as it does when the multiplier swings about its place."""
        self._trend += (np.stack([signal, abs(signal)]) - self._trend) / _MOVES_OF_TREND
        steadiness = abs(self._trend[0]) / np.maximum(self._trend[1], 1e-12)
        return signal * (_LEAST_GAIN + (1 - _LEAST_GAIN) * steadiness**2)

    def _exchange_rate(self) -> Array:
        count, mean, squares = self._steps
        deviation = np.sqrt(squares / count)
        scale = np.where(deviation > 1e-6 * abs(mean), deviation, abs(mean))
        scale[scale == 0] = 1
        return scale[-1] / scale[:-1]


@helper
def _add(moments: Array, column: int, value: float) -> None:
    """Take a value into a column of count, mean and summed squared deviations, by Welford's method."""
    moments[0, column] += 1
    change = value - moments[1, column]
    moments[1, column] += change / moments[0, column]
    moments[2, column] += change * (value - moments[1, column])


@helper
def _add_to_spread(spread: Array, column: int, difference: float) -> None:
    """Estimate a variance from the differences between a copy's episodes, which a drifting mean hardly changes."""
    kept = 1 - 1 / _EPISODES_REMEMBERED
    spread[0, column] = kept * spread[0, column] + 0.5 * difference**2
    spread[1, column] = kept * spread[1, column] + 1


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
    spread: Array,
    previous: Array,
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
                if previous[1, copy, key]:
                    _add_to_spread(spread, key, running[copy, key] - previous[0, copy, key])
                previous[0, copy, key], previous[1, copy, key], running[copy, key] = running[copy, key], 1.0, 0.0
        reward[copy] -= paid[copy]
    return False

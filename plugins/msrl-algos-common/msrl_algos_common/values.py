"""Value normalisation: a learner estimates `(value - offset) * scale`, whatever the units of the rewards.

As in PopArt (van Hasselt et al. 2016, arXiv:1602.07714), targets are shifted and scaled but never clipped. Here the
statistics come from the rewards, and the change is folded into each reward, so any loss gets it unaltered. The offset
is a constant potential (Ng et al. 1999): a termination pays it back, so the best policy stays the same. While all
episodes have had one length, no action can win or lose that payment, so each step pays an equal part of it instead.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_core.arrays import Array
from msrl_core.kernels import Call, bind, helper, kernel
from msrl_core.state import Stateful

__all__ = ["TOTALS", "add_reward", "denormalized", "normalized_reward", "rewards_vary", "value_offset"]

TOTALS = 5
"""The length of the array that `add_reward` keeps."""
_COUNT, _REWARD, _LOST, _LOW, _HIGH, _SHORTEST, _LONGEST = range(TOTALS + 2)  # `ReturnMoments` adds the last two
_LARGEST_MEAN = 4.0  # in deviations; it sets the scale of returns that hardly vary
_SAME_UNITS = 30.0  # how far the size of returns may move from an inherited scale


@helper
def normalized_reward(reward: float, discount: float, units: Array, steps: float = 1.0) -> float:
    """Return the reward that makes `reward + discount * next value` a normalised target.

    `units` holds the scale, the offset, and a step's equal part of it or else 0. A scale of 0 means that values are
    not normalised. `steps` is the discounted count of the steps that `reward` sums.
    """
    paid = steps * units[2] if units[2] else (1 - discount) * units[1]
    return (reward - paid) * units[0] if units[0] else reward


def denormalized(value: Any, units: Array) -> Any:
    """Return a normalised value, or an array of them, in the environment's units."""
    return value / (units[0] or 1) + units[1]


@helper
def add_reward(totals: Array, reward: float, discount: float) -> None:
    """Count a step in `totals`, which begin as zeros. `discount` is 0 after a termination."""
    if not totals[_COUNT]:
        totals[_LOW] = totals[_HIGH] = reward
    totals[_COUNT] += 1
    totals[_REWARD] += reward
    totals[_LOST] += 1 - discount
    totals[_LOW], totals[_HIGH] = min(totals[_LOW], reward), max(totals[_HIGH], reward)


@helper
def rewards_vary(totals: Array) -> bool:
    """Return whether two different rewards have been counted."""
    return totals[_LOW] < totals[_HIGH]


@helper
def value_offset(totals: Array) -> float:
    """Return the constant value whose mean TD error is 0, fading to 0 for rewards within their own range of zero.

    There zero is a first estimate as good as any, and under a cost for each step its optimism drives exploration.
    """
    spread, gap = totals[_HIGH] - totals[_LOW], max(totals[_LOW], -totals[_HIGH])
    if not 0 < spread < gap or not totals[_LOST]:
        return 0.0
    return (1 - (spread / gap) ** 2) * totals[_REWARD] / totals[_LOST]


class ReturnMoments(Stateful):
    """Keeps `units` at the offset, and at 1 / deviation of the running return of rewards with that offset.

    That return is linear in the offset, so its terms are followed apart, with their covariance, for both ways to pay.

    Args:
        decay: The discount of the running return.
        centred: Whether values have an offset.
    """

    def __init__(self, units: Array, gamma: float, decay: float, centred: bool = True) -> None:
        self._units, self._gamma, self._decay, self.centred = units, float(gamma), float(decay), centred
        self._totals, self._mean, self._squares = np.zeros(TOTALS + 2), np.zeros((2, 2)), np.zeros((2, 3))
        self._inherited = np.zeros(1, np.bool_)

    def observer(
        self, returns: Array, reward: Array, done: Array, terminated: Array, idle: Array | None = None
    ) -> Call:
        """Return a call that takes in a step of each copy. `returns` `[4, copies]` holds their running terms."""
        moments = self._totals, self._mean, self._squares
        skipped = np.zeros_like(done) if idle is None else idle
        return bind(_observe, *moments, returns, reward, done, terminated, skipped, self._gamma, self._decay)

    def publisher(self) -> Call:
        """Return a call that sets `units` from all that has been taken in."""
        least = 1 / _LARGEST_MEAN if self._decay else 1.0
        moments = self._totals, self._mean, self._squares
        return bind(_publish, self._units, self._inherited, *moments, self.centred, least)

    def restart(self) -> None:
        """Forget an earlier task's rewards, but keep its `units` for as long as they suit the new ones."""
        if self.centred:
            self._inherited[...] = self._totals[_LOW] or self._totals[_HIGH]
            self._totals[...], self._mean[...], self._squares[...] = 0, 0, 0

    def state_parts(self) -> Mapping[str, Any]:
        if not self.centred:
            return {"count": self._totals[:1], "mean": self._mean[0, :1], "squares": self._squares[0, :1]}
        moments = {"totals": self._totals, "mean": self._mean, "squares": self._squares}
        return {**moments, "offset": self._units[1:], "inherited": self._inherited}


@kernel
def _observe(
    totals: Array,
    mean: Array,
    squares: Array,
    returns: Array,
    reward: Array,
    done: Array,
    terminated: Array,
    idle: Array,
    gamma: float,
    decay: float,
) -> None:
    for copy in range(len(done)):
        if idle[copy]:
            continue
        discount = 0.0 if terminated[copy] else gamma
        add_reward(totals, np.float64(reward[copy]), discount)
        earned, length = decay * returns[0, copy] + reward[copy], returns[3, copy] + 1
        for way, kept in enumerate((discount, 0.0)):
            lost = decay * returns[1 + way, copy] + 1 - kept
            first, second = earned - mean[way, 0], lost - mean[way, 1]
            mean[way, 0] += first / totals[_COUNT]
            mean[way, 1] += second / totals[_COUNT]
            squares[way, 0] += first * (earned - mean[way, 0])
            squares[way, 1] += first * (lost - mean[way, 1])
            squares[way, 2] += second * (lost - mean[way, 1])
            returns[1 + way, copy] = 0.0 if done[copy] else lost
        returns[0, copy], returns[3, copy] = (0.0, 0.0) if done[copy] else (earned, length)
        totals[_LONGEST] = max(totals[_LONGEST], length)
        if done[copy]:
            totals[_SHORTEST] = min(totals[_SHORTEST] or length, length)


@helper
def _deviation(totals: Array, mean: Array, squares: Array, offset: float, least: float) -> float:
    centred = max(squares[0] - 2 * offset * squares[1] + offset * offset * squares[2], 1e-15 * squares[0])  # rounding
    return max(math.sqrt(centred / max(totals[_COUNT], 1)), least * abs(mean[0] - offset * mean[1]))


@kernel
def _publish(
    units: Array, inherited: Array, totals: Array, mean: Array, squares: Array, centred: bool, least: float
) -> None:
    way = int(totals[_SHORTEST] == totals[_LONGEST] > 0)
    part = totals[_LOST] / totals[_COUNT] if way else 1.0
    if inherited[0]:
        size = units[0] * _deviation(totals, mean[way], squares[way], units[1] * part, least)
        inherited[0] = size < _SAME_UNITS and (size > 1 / _SAME_UNITS or not rewards_vary(totals))
    if not inherited[0]:
        units[1] = value_offset(totals) if centred else 0.0
        units[0] = 1 / (_deviation(totals, mean[way], squares[way], units[1] * part, least) or 1.0)
    units[2] = way * units[1] * part

"""Noise for compiled functions, which draw none of their own."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from msrl_core.arrays import Array, Shape, zeros
from msrl_core.kernels import bind, helper, kernel, normal, streams, uniform
from msrl_core.state import Stateful

__all__ = ["Kind", "Noise"]

Kind = Literal["uniform", "gumbel", "gaussian", "ornstein-uhlenbeck"]

_THETA, _DT = 0.15, 0.01
_BLOCK = 256
_ATANH = np.array([1 / power for power in range(19, 0, -2)])
_SINE = np.array([(-1) ** (power // 2) / math.factorial(power) for power in range(19, 0, -2)])
"""Coefficients of the odd powers in two Taylor series, highest first."""
_ROOT_HALF, _ONE, _TWO_TO_52 = np.array([math.sqrt(0.5), 1, 2**52]).view(np.uint64)


class Noise(Stateful):
    """`draw()` refills `values`. Ornstein-Uhlenbeck noise moves on from what they hold, with unit sigma."""

    def __init__(self, kind: Kind, shape: Shape, seed: int | None) -> None:
        self.values, self._random, self._kind = zeros(shape), streams(seed), kind
        scratch = [zeros((2, _BLOCK), np.float64)] if kind in ("gumbel", "gaussian") else []
        self.draw = bind(_KERNELS[kind], self.values.reshape(-1), self._random, *scratch)

    def seed(self, seed: int) -> None:
        """Draw from now on what a new one with this seed would."""
        self._random[:] = streams(seed)

    def take_share(self, before: int, after: int) -> None:
        """Draw what a larger `values` would have here, with this many rows before these and after them."""
        draw, each = self.draw, self.values[0].size * (1 if self._kind in ("uniform", "gumbel") else 2)
        first, last = (bind(_skip, self._random, rows * each) for rows in (before, after))
        self.draw = lambda: (first(), draw(), last())

    def state_parts(self) -> Mapping[str, Any]:
        return {"values": self.values, "random": self._random}


class HeldNoise(Noise):
    """Gaussian noise in which `draw()` keeps each row's last `held` columns for `steps` calls.

    Attributes:
        left: For how many more calls each row is kept. Set it to 0 to renew a row.
    """

    def __init__(self, shape: Shape, seed: int | None, held: int, steps: int) -> None:
        super().__init__("gaussian", shape, seed)
        self.left, scratch = zeros(shape[0], "int64"), zeros((2, _BLOCK), np.float64)
        self.draw = bind(_hold, self.values, self._random, scratch, self.left, held, steps)

    def state_parts(self) -> Mapping[str, Any]:
        return {**super().state_parts(), "left": self.left}


@kernel
def _hold(values: Array, random: Array, drawn: Array, left: Array, held: int, steps: int) -> None:
    """The stream moves past the columns that are kept, so that no row's numbers depend on another row's episodes."""
    for row in range(len(values)):
        kept = held if left[row] else 0
        _gaussian(values[row, : values.shape[1] - kept], random, drawn)
        _skip(random, 2 * kept)
        left[row] = (left[row] or steps) - 1


@kernel
def _skip(random: Array, draws: int) -> None:
    for _ in range(draws):
        uniform(random, 0)


@kernel
def _uniform(values: Array, random: Array) -> None:
    for i in range(len(values)):
        values[i] = min(uniform(random, 0), 1 - 2.0**-24)  # float32 would round the greatest draws to 1


@helper
def _odd_series(coefficients: Array, x: float) -> float:
    total = 0.0
    for i in range(10):
        total = total * (x * x) + coefficients[i]
    return total * x


@helper
def _log(x: float) -> float:
    """Return the logarithm of a positive number. Unlike `math.log`, a loop over it is vectorised."""
    word = np.float64(x).view(np.uint64)
    biased = (word + (_ONE - _ROOT_HALF)) >> np.uint64(52)
    exponent = np.uint64(biased | _TWO_TO_52).view(np.float64) - (2.0**52 + 1023)
    rest = np.uint64(word + _ONE - (biased << np.uint64(52))).view(np.float64)  # from sqrt(1/2) to sqrt(2)
    return exponent * math.log(2.0) + 2 * _odd_series(_ATANH, (rest - 1) / (rest + 1))


@kernel
def _gumbel(values: Array, random: Array, drawn: Array) -> None:
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK]
        for i in range(len(block)):
            drawn[0, i] = uniform(random, 0)
        for i in range(len(block)):
            drawn[1, i] = -_log(drawn[0, i])
        for i in range(len(block)):
            block[i] = -_log(drawn[1, i])


@kernel
def _gaussian(values: Array, random: Array, drawn: Array) -> None:
    """Write what `normal` would draw for each value in turn."""
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK]
        for i in range(len(block)):
            drawn[0, i], drawn[1, i] = uniform(random, 0), uniform(random, 0)
        for i in range(len(block)):
            cosine = _odd_series(_SINE, 2 * math.pi * (abs(drawn[1, i] - 0.5) - 0.25))
            block[i] = math.sqrt(-2 * _log(drawn[0, i])) * cosine


@kernel
def _ornstein_uhlenbeck(values: Array, random: Array) -> None:
    for i in range(len(values)):
        values[i] += -_THETA * _DT * values[i] + math.sqrt(_DT) * normal(random, 0)


_KERNELS = {"uniform": _uniform, "gumbel": _gumbel, "gaussian": _gaussian, "ornstein-uhlenbeck": _ornstein_uhlenbeck}

"""Noise for compiled functions, which draw none of their own."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from msrl_core.arrays import Array, Shape, zeros
from msrl_core.kernels import bind, kernel, normal, streams, uniform
from msrl_core.state import Stateful

__all__ = ["Kind", "Noise"]

Kind = Literal["uniform", "gumbel", "gaussian", "ornstein-uhlenbeck"]

_THETA, _DT = 0.15, 0.01


class Noise(Stateful):
    """`draw()` refills `values`. Ornstein-Uhlenbeck noise moves on from what they hold, with unit sigma."""

    def __init__(self, kind: Kind, shape: Shape, seed: int | None) -> None:
        self.values, self._random, self._kind = zeros(shape), streams(seed), kind
        self.draw = bind(_KERNELS[kind], self.values.reshape(-1), self._random)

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


class HeldNoise(Stateful):
    """`follow()` copies `drawn` to `values`, but keeps each row's last `held` columns for `steps` calls.

    Attributes:
        left: For how many more calls each row is kept. Set it to 0 to renew a row.
    """

    def __init__(self, drawn: Array, held: int, steps: int) -> None:
        self.values, self.left = zeros(drawn.shape), zeros(len(drawn), "int64")
        self.follow = bind(_hold, self.values, self.left, drawn, held, steps)

    def state_parts(self) -> Mapping[str, Any]:
        return {"values": self.values, "left": self.left}


@kernel
def _hold(values: Array, left: Array, drawn: Array, held: int, steps: int) -> None:
    for row in range(len(values)):
        for column in range(values.shape[1] - (held if left[row] else 0)):
            values[row, column] = drawn[row, column]
        left[row] = (left[row] or steps) - 1


@kernel
def _skip(random: Array, draws: int) -> None:
    for _ in range(draws):
        uniform(random, 0)


@kernel
def _uniform(values: Array, random: Array) -> None:
    for i in range(len(values)):
        values[i] = min(uniform(random, 0), 1 - 2.0**-24)  # float32 would round the greatest draws to 1


@kernel
def _gumbel(values: Array, random: Array) -> None:
    for i in range(len(values)):
        values[i] = -math.log(-math.log(uniform(random, 0)))


@kernel
def _gaussian(values: Array, random: Array) -> None:
    for i in range(len(values)):
        values[i] = normal(random, 0)


@kernel
def _ornstein_uhlenbeck(values: Array, random: Array) -> None:
    for i in range(len(values)):
        values[i] += -_THETA * _DT * values[i] + math.sqrt(_DT) * normal(random, 0)


_KERNELS = {"uniform": _uniform, "gumbel": _gumbel, "gaussian": _gaussian, "ornstein-uhlenbeck": _ornstein_uhlenbeck}

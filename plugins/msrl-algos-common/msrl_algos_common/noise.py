"""Noise for compiled functions, which draw none of their own."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from msrl_core.arrays import Array, Shape, zeros
from msrl_core.kernels import bind, kernel, normal, streams, uniform
from msrl_core.state import Stateful

Kind = Literal["uniform", "gumbel", "gaussian", "ornstein-uhlenbeck"]

_THETA, _DT = 0.15, 0.01


class Noise(Stateful):
    """`draw()` refills `values`. Ornstein-Uhlenbeck noise moves on from what they hold, with unit sigma."""

    def __init__(self, kind: Kind, shape: Shape, seed: int | None) -> None:
        self.values, self._random = zeros(shape), streams(seed)
        self.draw = bind(_KERNELS[kind], self.values.reshape(-1), self._random)

    def state_parts(self) -> Mapping[str, Any]:
        return {"values": self.values, "random": self._random}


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

"""Seeded inputs, weights and noise on which to try a Cell."""

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from msrl_core.arrays import Array
from msrl_engine_mindspore.randomness import Noise

SIGNED = "signed"
"""Normal numbers, any bytes, and integers of 0 or 1, which are valid as most indices."""
TAME = "tame"
"""Numbers between 0 and 1, for logarithms and probabilities, and the integers that the inputs already hold."""


class Trial(NamedTuple):
    """Seeded values for the leaves of a Cell's inputs, and for its Parameters."""

    arrays: list[Array]
    parameters: list[Array]
    seed: int

    def noise(self, wanted: Noise) -> Array:
        """Return the same sample for each operator of one shape, since engines run them in different orders."""
        return wanted.draw(np.random.default_rng([self.seed, zlib.crc32(repr(wanted).encode())]))

    def jittered(self) -> "Trial":
        """Return the trial with each number changed in its fourth digit, as MindSpore's own tanh may change it."""
        generator = np.random.default_rng(self.seed)

        def jitter(array: Array) -> Array:
            if array.dtype.kind != "f":
                return array
            return np.array(array * (1 - generator.uniform(0, 4e-4, array.shape)), array.dtype)

        return Trial([*map(jitter, self.arrays)], [*map(jitter, self.parameters)], self.seed)


def make_trial(kind: str, seed: int, arrays: Sequence[Array], parameters: Sequence[Any]) -> Trial:
    """Return inputs like `arrays`, and values near those of `parameters`."""
    generator = np.random.default_rng([seed, kind == TAME])
    inputs = [np.array(_input(kind, generator, array), array.dtype) for array in arrays]
    return Trial(inputs, [_perturbed(generator, parameter) for parameter in parameters], seed)


def _input(kind: str, generator: np.random.Generator, array: Array) -> Any:
    if array.dtype.kind == "f":
        if kind == TAME:
            return 0.1 + 0.8 * generator.random(array.shape, np.float32)
        return generator.standard_normal(array.shape, np.float32)
    if array.dtype.kind == "b":
        return generator.random(array.shape, np.float32) < 0.7
    if kind == TAME:
        return array
    return generator.integers(256 if array.dtype == np.uint8 else 2, size=array.shape, dtype=np.uint8)


def _perturbed(generator: np.random.Generator, parameter: Any) -> Array:
    """Weights that start at zero would hide whatever lies before them."""
    value = parameter.asnumpy()
    if value.dtype.kind != "f" or not value.size:
        return value.copy()
    noise = generator.random(value.shape, np.float32)
    if parameter.requires_grad:
        return np.array(value + (2 * noise - 1) * 0.5 / np.sqrt(value.size / max(value.shape[:1] or [1])), value.dtype)
    # It may be a variance or a decay, so it keeps its sign and does not grow. From moments of exactly zero, an
    # optimiser would take a whole step along a gradient that is only rounding error.
    return np.array(value * (0.99 - 0.05 * noise) + 1e-6 * (1 + noise), value.dtype)

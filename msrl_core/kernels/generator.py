"""Random numbers inside kernels: SplitMix64 (Steele, Lea and Flood, 2014).

A stream's whole state is one element of a uint64 array, so it is saved and restored like any other array.
"""

import math

import numpy as np

from msrl_core.arrays import Array
from msrl_core.kernels.compiler import helper


def streams(seed: int | None, count: int = 1) -> Array:
    """Return the states of `count` streams. Stream `i` depends on `seed` and `i`, not on `count`."""
    return np.random.SeedSequence(seed).generate_state(count, np.uint64)


@helper
def bits(states: Array, stream: int) -> np.uint64:
    """Draw 64 random bits."""
    word = states[stream] + np.uint64(0x9E3779B97F4A7C15)
    states[stream] = word
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@helper
def uniform(states: Array, stream: int) -> float:
    """Draw from (0, 1); neither end is ever returned."""
    return (float(bits(states, stream) >> np.uint64(12)) + 0.5) * 2.0**-52


@helper
def below(states: Array, stream: int, limit: int) -> int:
    """Draw an integer from 0 to `limit - 1`."""
    return min(int(uniform(states, stream) * limit), limit - 1)


@helper
def normal(states: Array, stream: int) -> float:
    """Draw from the standard normal distribution, by the Box-Muller transform."""
    radius = math.sqrt(-2.0 * math.log(uniform(states, stream)))
    return radius * math.cos(2.0 * math.pi * uniform(states, stream))

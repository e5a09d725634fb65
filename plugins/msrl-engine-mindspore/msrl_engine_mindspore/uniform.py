"""Uniform noise in bulk. NumPy makes one number at a time, which would be a quarter of an update with dropout."""

import numpy as np

from msrl_core.arrays import Array
from msrl_core.kernels import helper, kernel


def fill_uniform(generator: np.random.Generator, out: Array) -> Array:
    """Fill `out` with numbers in [0, 1), by hashing their positions with one draw of `generator`, and return it."""
    key = int(generator.bit_generator.random_raw())
    _fill(out.reshape(-1), key >> 32, key & 0xFFFFFFFF)
    return out


@helper
def _mix(word: np.uint32) -> np.uint32:
    """The finaliser of MurmurHash3. Each conversion keeps the arithmetic in 32 bits, so that it is vectorised."""
    word = np.uint32(np.uint32(word ^ (word >> np.uint32(16))) * np.uint32(0x85EBCA6B))
    word = np.uint32(np.uint32(word ^ (word >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    return np.uint32(word ^ (word >> np.uint32(16)))


@kernel
def _fill(out: Array, first: int, second: int) -> None:
    for index in range(out.size):
        word = _mix(np.uint32(_mix(np.uint32(index + first)) ^ np.uint32(second)))
        out[index] = np.float32(np.int32(word >> np.uint32(8))) * np.float32(2**-24)

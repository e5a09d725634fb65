"""The arrays that components exchange."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Shape = tuple[int, ...]

_CACHE_LINE = 64


def zeros(shape: int | Sequence[int], dtype: npt.DTypeLike = np.float32) -> Array:
    """Return zeros that start on a cache line, where vector loads are fastest."""
    size = math.prod(as_shape(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(as_shape(shape))


def as_shape(shape: int | Sequence[int]) -> Shape:
    """Return a size or a sequence of sizes as a tuple."""
    return tuple(int(size) for size in np.atleast_1d(shape))


def as_array(value: Any) -> Array:
    """Return a Tensor, an array or a number as an array, without a copy where none is needed."""
    return value.asnumpy() if hasattr(value, "asnumpy") else np.asarray(value)


def as_dtype(dtype: Any) -> np.dtype[Any]:
    """Return a NumPy or MindSpore type as NumPy's, without importing MindSpore."""
    if type(dtype).__module__.startswith("mindspore"):
        return np.dtype(str(dtype).lower())
    return np.dtype(dtype)

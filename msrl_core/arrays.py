"""Helpers for NumPy arrays, and tests for MindSpore's types that do not import MindSpore."""

import contextlib
import math
import mmap
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

__all__ = ["Array", "Shape", "as_array", "even_shares", "is_cell", "is_parameter", "is_tensor", "loaded_class", "zeros"]

Array = npt.NDArray[Any]
Shape = tuple[int, ...]

_CACHE_LINE, _HUGE_PAGE = 64, 2**21


def zeros(shape: int | Sequence[int], dtype: npt.DTypeLike = np.float32) -> Array:
    """Return an array of zeros that is aligned to a cache line, for fast SIMD loads."""
    size = math.prod(as_shape(shape)) * np.dtype(dtype).itemsize
    boundary = _HUGE_PAGE if size >= _HUGE_PAGE and sys.platform == "linux" else _CACHE_LINE
    raw = _huge_pages(size + boundary) if boundary == _HUGE_PAGE else np.zeros(size + boundary, np.uint8)
    start = -raw.ctypes.data % boundary
    return raw[start : start + size].view(dtype).reshape(as_shape(shape))


def _huge_pages(size: int) -> Array:
    """Allocate with transparent huge pages, to cut TLB misses. NumPy 1 asks for them only in `empty`."""
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError):  # the kernel may have been built without them
        memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, np.uint8)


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


def as_mean(value: Any) -> float:
    """Return the mean of what a Trainer reports, which may be a Tensor of any shape."""
    return float(as_array(value).mean())


def even_shares(number: int, count: int) -> list[range]:
    """Split `range(number)` into `count` parts whose lengths differ by at most one."""
    return [range(number * part // count, number * (part + 1) // count) for part in range(count)]


def is_cell(item: Any) -> bool:
    """Return whether `item` is an `nn.Cell`."""
    return isinstance(item, loaded_class("mindspore.nn.cell", "Cell"))


def is_parameter(item: Any) -> bool:
    """Return whether `item` is a Parameter."""
    return isinstance(item, loaded_class("mindspore.common.parameter", "Parameter"))


def is_tensor(item: Any) -> bool:
    """Return whether `item` is a Tensor, as a Parameter is too."""
    return isinstance(item, loaded_class("mindspore.common.tensor", "Tensor"))


def loaded_class(module: str, name: str) -> Any:
    """Return the class `name` of `module`, or `()` if that is not imported yet. Either suits `isinstance`."""
    return getattr(sys.modules.get(module), name, ())

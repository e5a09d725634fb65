"""Cuts a step into tasks: calls of a two-dimensional kernel that do not depend on each other."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from msrl_core.arrays import Array, Shape
from msrl_engine_cpu.kernels.linking import address
from msrl_engine_cpu.view import StridedView

BLOCK = 8192
"""The most elements in a task that streams through memory. It fits the first cache."""


class Tasks(NamedTuple):
    """One instruction in each row, and roughly how many cycles they take in all."""

    instructions: Array
    cycles: float


class Grid:
    """Blocks that cover a shape. `block` gives their size along the last axes; along the others it is 1."""

    def __init__(self, shape: Shape, block: Sequence[int]) -> None:
        self._shape, self._block = shape, [1] * (len(shape) - len(block)) + list(block)
        self._starts: list[Any] = [0] * len(shape)
        for axis, (size, step) in enumerate(zip(shape, self._block, strict=True)):
            if size > step:
                self._starts[axis] = np.arange(0, size, step).reshape(-1, *[1] * (len(shape) - axis - 1))

    @classmethod
    def streaming(cls, shape: Shape, size: int = BLOCK, *, whole_rows: bool = False) -> "Grid":
        """Return blocks of up to `size` elements, or of one row if that is longer and must stay whole."""
        columns = shape[-1] if whole_rows else min(shape[-1], size)
        return cls(shape, (max(1, size // columns), columns))

    def start(self, axis: int) -> Any:
        """Return where each block starts along an axis."""
        return self._starts[axis]

    def extents(self) -> list[Any]:
        """Return the rows and the columns of each block."""
        return [np.minimum(self._block[axis], self._shape[axis] - self._starts[axis]) for axis in (-2, -1)]

    def address(self, view: StridedView) -> Any:
        """Return the address of each block in a view."""
        offset = sum(start * stride for start, stride in zip(self._starts, view.strides, strict=True))
        return view.address + view.itemsize * offset

    def matrices(self, *views: StridedView) -> list[Any]:
        """Return, for each view, the address of each block and the stride between its rows."""
        return [word for view in views for word in (self.address(view), view.strides[-2])]


def tasks(kernel: tuple[Any, ...], arguments: Sequence[Any], cycles: float) -> Tasks:
    """Return calls of a kernel, given with its variant. An argument is an integer, or an array with one per task."""
    words = [address(*kernel), 8 * (len(arguments) + 2), *arguments]
    shapes = [word.shape for word in words if isinstance(word, np.ndarray)]
    if not shapes:
        return Tasks(np.array([words], np.int64), cycles)
    table = np.empty((*np.broadcast_shapes(*shapes), len(words)), np.int64)
    for index, word in enumerate(words):
        table[..., index] = word
    return Tasks(table.reshape(math.prod(table.shape[:-1]), -1), cycles)

"""Kernels for matrix products. Both compute `finish(addend + a @ b, other)` a tile of registers at a time.

A tile that overhangs the last row repeats that row, so no kernel needs code for a short tile.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msrl_engine_cpu.kernels.code import (
    STEPS,
    Arguments,
    Value,
    Variable,
    at_most,
    butterfly,
    constant,
    first_lanes,
    loop,
    vectors,
    when,
)
from msrl_engine_cpu.kernels.formulas import FORMULAS
from msrl_engine_cpu.kernels.target import LANES

FINISHES = ("copy", "relu", "relu_grad", "tanh_grad")
"""The formulas that a product can apply before it stores a tile. The gradients also read `other`."""

_LINE = 16  # floats in a cache line
_GROUP = 4  # rows of b that `inner` reads together


class _Place(NamedTuple):
    row: Value
    column: Value | int
    mask: Value | None


class _Result:
    """The arguments that say what happens to a finished tile."""

    def __init__(self, arguments: Arguments) -> None:
        self._target, self._addend, self._other = (arguments.matrix("float32") for _ in range(3))
        (self._finish,) = arguments.integers(1)

    def addend(self, place: _Place) -> Value:
        return self._addend(place.row).load(place.column, place.mask)

    def prefetch(self, places: Sequence[_Place]) -> None:
        """Fetch `other` while the tile is computed. It dates from the forward pass, and has left the nearer caches."""
        with when(self._finish > FINISHES.index("relu")):
            for row, column, _ in places:
                self._other(row).prefetch(column)

    def store(self, places: Sequence[_Place], totals: Sequence[Variable]) -> None:
        for number, name in enumerate(FINISHES[1:], 1):
            with when(self._finish == number):
                for (row, column, mask), total in zip(places, totals, strict=True):
                    other = [self._other(row).load(column, mask)] if name.endswith("_grad") else []
                    total.value = FORMULAS[name](total.value, *other)
        for (row, column, mask), total in zip(places, totals, strict=True):
            self._target(row).store(column, total.value, mask)


def outer(arguments: Arguments, height: int, width: int, masked: bool) -> None:
    """Multiply by a panel of b that is `width` vectors wide, adding one outer product to the tile at each step.

    An element of a is found through two tables of offsets, by row and by depth. So a can have any layout: transposed,
    or the overlapping windows of an image.
    """
    rows, columns, depth = arguments.integers(3)
    result = _Result(arguments)
    a, row_offsets, depth_offsets = arguments.pointer("float32"), arguments.pointer("int64"), arguments.pointer("int64")
    b = arguments.matrix("float32")
    masks = [None] * (width - 1) + [first_lanes(columns - (width - 1) * LANES) if masked else None]
    with loop(rows, height) as top:
        tile_rows = [at_most(top + i, rows - 1) for i in range(height)]
        starts = [a + row_offsets[row] for row in tile_rows]
        places = [_Place(row, j * LANES, masks[j]) for row in tile_rows for j in range(width)]
        totals = [Variable(result.addend(place)) for place in places]
        result.prefetch([place for place in places if place.column % _LINE == 0])
        with loop(depth) as k:
            offset = depth_offsets[k]
            right = [b(k).load(j * LANES, masks[j]) for j in range(width)]
            for i, start in enumerate(starts):
                left = start[offset].splat()
                for j in range(width):
                    totals[i * width + j].value += left * right[j]
        result.store(places, totals)


def inner(arguments: Arguments, height: int) -> None:
    """Multiply by the transpose of b, as dot products of rows. It needs no transposition, which pays for few rows."""
    rows, columns, depth = arguments.integers(3)
    result = _Result(arguments)
    a, b = arguments.matrix("float32"), arguments.matrix("float32")
    zero = constant(0, "float32").splat()
    with loop(columns, LANES) as left, loop(rows, height) as top:
        tile_rows = [at_most(top + i, rows - 1) for i in range(height)]
        partial = [[Variable(zero) for _ in range(LANES // _GROUP)] for _ in tile_rows]
        for group in range(LANES // _GROUP):
            first = left + group * _GROUP
            with when(first < columns):
                sums = [[Variable(zero) for _ in range(_GROUP)] for _ in tile_rows]
                starts = [b(at_most(first + j, columns - 1)) for j in range(_GROUP)]
                for k, mask in vectors(depth):
                    right = [start.load(k, mask) for start in starts]
                    for row, row_sums in zip(tile_rows, sums, strict=True):
                        values = a(row).load(k, mask)
                        for total, other in zip(row_sums, right, strict=True):
                            total.value += values * other
                for row_partial, row_sums in zip(partial, sums, strict=True):
                    row_partial[group].value = _merge(row_sums, STEPS[:2])
        places = [_Place(row, left, first_lanes(columns - left)) for row in tile_rows]
        totals = [_merge(parts, STEPS[2:]) + result.addend(place) for parts, place in zip(partial, places, strict=True)]
        result.store(places, [Variable(total) for total in totals])


def _merge(variables: Sequence[Variable], steps: Sequence[int]) -> Value:
    """Halve the number of vectors at each step. After all of `STEPS`, lane j holds the sum of vector j."""
    values = [variable.value for variable in variables]
    for step in steps:
        pairs = (butterfly(a, b, step) for a, b in zip(values[::2], values[1::2], strict=True))
        values = [low + high for low, high in pairs]
    return values[0]

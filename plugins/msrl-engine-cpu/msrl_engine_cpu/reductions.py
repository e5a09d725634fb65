"""Sums and extremes along axes."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from msrl_engine_cpu.kernels import elementwise
from msrl_engine_cpu.kernels.target import LANES
from msrl_engine_cpu.program import NARROW, Instruction, once
from msrl_engine_cpu.tasks import BLOCK, Grid, Tasks, tasks
from msrl_engine_cpu.view import StridedView


def axes_of(x: StridedView, axes: Any) -> tuple[int, ...]:
    """Return one axis or several as a sorted tuple. None, or no axis, means all."""
    rank = len(x.shape)
    if axes is None or axes == () or not rank:
        return tuple(range(rank))
    return tuple(sorted(axis % rank for axis in (axes if isinstance(axes, Sequence) else (axes,))))


def total(x: StridedView, axes: Any = None) -> StridedView:
    """Sum along axes, which remain with size 1."""
    return reduce(x, "add", axes_of(x, axes))


def mean(x: StridedView, axes: Any = None) -> StridedView:
    """Average along axes, which remain with size 1."""
    result = total(x, axes)
    return result / (x.size // result.size)


@once
def reduce(x: StridedView, kind: str, axes: tuple[int, ...]) -> StridedView:
    """Fold along axes, which remain with size 1. `kind` is `add`, `mul`, `maximum` or `minimum`."""
    order = x.memory_order()
    shape = [1 if axis in axes else x.shape[axis] for axis in order]
    runs = itertools.groupby((axis for axis in order if x.shape[axis] > 1), axes.__contains__)
    groups = [(reduced, math.prod(x.shape[axis] for axis in run)) for reduced, run in runs]
    values = x.program.dense(x.permute(order))
    if kind == "add" and any(reduced for reduced, _ in groups) and (root := _square_root(values)):
        values, kind = root, "squares"
    sizes = [size for _, size in groups]
    for index in (index for index, (reduced, _) in enumerate(groups) if reduced):
        values = _fold(values.reshape(math.prod(sizes[:index]), sizes[index], -1), kind)
        sizes[index], kind = 1, "add" if kind == "squares" else kind
    return values.reshape(*shape).unpermute(order)


def _square_root(x: StridedView) -> StridedView | None:
    """Return the tensor that `x` was made from by squaring, if it is laid out alike."""
    origin = x.buffer.origin
    squared = origin and origin.formula == "mul" and origin.inputs[0] == origin.inputs[1]
    return origin.inputs[0] if origin and squared and x.whole and origin.inputs[0].contiguous else None


def _fold(x: StridedView, kind: str) -> StridedView:
    """Fold the middle axis of three."""
    before, count, after = x.shape
    parts = math.gcd(count, 16)
    if before == 1 and x.size > 2 * BLOCK and parts > 1 and count > 4 * parts:  # rounds less, and can be shared
        partial = _fold(x.reshape(parts, -1, after), kind)
        return _fold(partial.reshape(1, parts, after), "add" if kind == "squares" else kind)
    if after == 1 and count < NARROW and before >= LANES:
        return _fold(x.program.dense(x.permute((2, 1, 0))), kind)
    result = x.program.empty((before, 1, after), x.dtype)
    if after == 1:
        x.program.compute(Instruction(_expand_rows, (result[..., 0],), (x[..., 0],), kind))
    else:
        x.program.compute(Instruction(expand_columns, (result,), (x,), kind))
    return result


def _expand_rows(step: Instruction) -> list[Tasks]:
    (result,), (x,) = step.outputs, step.inputs
    grid = Grid.streaming(x.shape, whole_rows=True)
    arguments = grid.extents() + grid.matrices(result, x)
    return [tasks((elementwise.fold_rows, step.option, x.dtype), arguments, 2 * x.size / LANES + 10 * result.size)]


def expand_columns(step: Instruction) -> list[Tasks]:
    """Return the tasks of a fold along the middle axis of three."""
    (result,), (x,) = step.outputs, step.inputs
    grid = Grid(x.shape, (x.shape[1], max(4, BLOCK // x.shape[1] // LANES) * LANES))
    arguments = grid.extents() + grid.matrices(result, x)
    return [tasks((elementwise.fold_columns, step.option, x.dtype), arguments, 2 * x.size / LANES)]


@once
def find_extreme(x: StridedView, axis: int, largest: bool, dtype: str) -> StridedView:
    """Return the position of the first largest, or smallest, value along an axis, without that axis."""
    x = x.move_last(axis)
    rows = x.reshape(-1, x.shape[-1])
    result = x.program.empty((rows.shape[0], 1), dtype)
    x.program.compute(Instruction(_expand_extreme, (result,), (rows,), largest))
    return result.reshape(*x.shape[:-1])


def _expand_extreme(step: Instruction) -> list[Tasks]:
    (result,), (x,) = step.outputs, step.inputs
    grid = Grid.streaming(x.shape, whole_rows=True)
    arguments = [*grid.extents(), *grid.matrices(result, x), x.strides[-1]]
    return [tasks((elementwise.find_extreme, step.option, x.dtype, result.dtype), arguments, 3 * x.size)]

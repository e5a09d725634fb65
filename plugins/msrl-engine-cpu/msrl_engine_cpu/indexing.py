"""Reading and writing at positions that a tensor gives. An index out of range stops the tape, and raises."""

from collections.abc import Sequence

import numpy as np

from msrl_engine_cpu.faults import FAULT
from msrl_engine_cpu.kernels import moves
from msrl_engine_cpu.program import Instruction
from msrl_engine_cpu.tasks import Grid, Tasks, tasks
from msrl_engine_cpu.view import StridedView

Indices = Sequence[StridedView | None]
"""An index for each leading axis of a tensor. They broadcast together; None counts along the same axis of theirs."""


def gather(x: StridedView, indices: Indices) -> StridedView:
    """Return `x[indices]`. A negative index counts from the end."""
    if len(indices) < len(x.shape) or min(x.strides) < 0:
        x = x.program.dense(x)
    offsets = _offsets(x, indices, True)
    result = x.program.empty(offsets.shape + x.shape[len(indices) :], x.dtype)
    x.program.compute(Instruction(_expand_gather, (result.reshape(offsets.size, -1),), (offsets.reshape(-1, 1), x)))
    return result


def scatter(
    initial: StridedView,
    indices: Indices,
    values: StridedView,
    *,
    add: bool,
    like: StridedView | None = None,
    wrap: bool = True,
) -> StridedView:
    """Return `initial` with `values` written or added at `indices`, laid out like `like`.

    A negative index counts from the end, or without `wrap` its values are left out.
    """
    program = initial.program
    order = like.memory_order() if like and len(indices) == len(like.shape) else range(len(initial.shape))
    result = program.empty(initial.permute(order).shape, initial.dtype).unpermute(order)
    program.copy(result, initial)
    offsets = _offsets(result, indices, wrap)
    rows = values.to(result.dtype).broadcast(offsets.shape + result.shape[len(indices) :]).reshape(offsets.size, -1)
    rows = rows if rows.shape[1] == 1 else program.dense(rows)
    program.steps.append(Instruction(_expand_scatter, (result,), (rows, offsets.reshape(-1, 1), result), add))
    return result


def _offsets(x: StridedView, indices: Indices, wrap: bool) -> StridedView:
    program = x.program
    shape = np.broadcast_shapes(*(index.shape for index in indices if index))
    counted = [x.strides[axis] if axis < len(indices) and not indices[axis] else 0 for axis in range(len(shape))]
    if any(not index and shape[axis] > x.shape[axis] for axis, index in enumerate(indices)):
        raise ValueError(f"indices of shape {shape} do not fit a tensor of shape {x.shape}")
    offsets = program.constant(x.strided(shape, counted).distinct().offsets(), "int64")
    for index, size, stride in zip(indices, x.shape, x.strides, strict=False):
        if index:
            limits = (program.constant(number, "int64") for number in (size, stride))
            offsets = program.apply_many("locate" if wrap else "locate_or_skip", (offsets, index, *limits), ("int64",))[
                0
            ]
    return offsets


def _expand_gather(step: Instruction) -> list[Tasks]:
    (result,), (offsets, x) = step.outputs, step.inputs
    grid = Grid.streaming(result.shape, whole_rows=True)
    arguments = [*grid.extents(), *grid.matrices(result, offsets), x.address, FAULT.ctypes.data]
    return [tasks((moves.gather, x.dtype, result.shape[1] > 1), arguments, 2 * offsets.size + result.size / 4)]


def _expand_scatter(step: Instruction) -> list[Tasks]:
    rows, offsets, result = step.inputs
    grid = Grid(rows.shape, rows.shape)  # one task, since rows may meet
    arguments = [*grid.extents(), *grid.matrices(rows, offsets), result.address, FAULT.ctypes.data]
    return [tasks((moves.scatter, result.dtype, rows.shape[1] > 1, step.option), arguments, rows.size)]

"""Sorting and top-k. Equal values keep their order, and NaN counts as the largest."""

from typing import Any

from msrl_engine_cpu.indexing import gather
from msrl_engine_cpu.kernels import moves
from msrl_engine_cpu.operators.rules import Use, rule
from msrl_engine_cpu.program import Instruction, UnsupportedError
from msrl_engine_cpu.tasks import Grid, Tasks, tasks
from msrl_engine_cpu.view import StridedView


def _sorted(x: StridedView, count: int, descending: bool) -> tuple[StridedView, StridedView]:
    """Return the first `count` values of each sorted row, and their positions."""
    if x.dtype == "int64":
        raise UnsupportedError("the sorting of 64-bit integers")
    rows = x.reshape(-1, x.shape[-1])
    keys = x.program.empty(rows.shape, "int64")
    x.program.compute(Instruction(_expand_sort, (keys,), (rows,), descending))
    positions = keys[:, :count].to("int32")  # the low half of each key
    values = gather(rows, [None, positions])
    return values.reshape(*x.shape[:-1], count), positions.reshape(*x.shape[:-1], count)


def _expand_sort(step: Instruction) -> list[Tasks]:
    (keys,), (x,) = step.outputs, step.inputs
    grid = Grid.streaming(x.shape, whole_rows=True)
    arguments = [*grid.extents(), *grid.matrices(keys, x), x.strides[-1]]
    return [tasks((moves.sort_keys, x.dtype, step.option), arguments, 10 * x.size * x.shape[-1].bit_length())]


@rule("Sort")
def _sort(use: Use, x: StridedView) -> tuple[StridedView, ...]:
    axis = use.attributes["axis"] % len(x.shape)
    order = [*range(axis), *range(axis + 1, len(x.shape)), axis]
    results = _sorted(x.permute(order), x.shape[axis], use.attributes["descending"])
    return tuple(result.unpermute(order) for result in results)


@rule("TopK")
def _top(use: Use, x: StridedView, _: Any) -> tuple[StridedView, StridedView]:
    return _sorted(x, use.type[0].shape[-1], True)

"""Sorting and top-k. Equal values keep their order, and NaN counts as the largest."""

from collections.abc import Iterator
from typing import Any

from msrl_engine_cpu.indexing import gather
from msrl_engine_cpu.kernels import moves
from msrl_engine_cpu.kernels.target import LANES
from msrl_engine_cpu.operators.rules import Use, rule
from msrl_engine_cpu.program import Instruction, UnsupportedError
from msrl_engine_cpu.tasks import Grid, Tasks, tasks
from msrl_engine_cpu.view import StridedView

_LONGEST_NETWORK = 256


def _sorted(x: StridedView, count: int, descending: bool) -> tuple[StridedView, StridedView]:
    """Return the first `count` values of each sorted row, and their positions."""
    if x.dtype == "int64":
        raise UnsupportedError("the sorting of 64-bit integers")
    rows = x.reshape(-1, x.shape[-1])
    keys = x.program.empty(rows.shape, "int64")
    x.program.compute(Instruction(_expand_sort, (keys,), (rows,), descending))
    positions = keys[:, :count].to("int32")  # the low half of each key
    if x.dtype == "float32" and rows.shape[0] >= LANES and 1 < rows.shape[1] <= _LONGEST_NETWORK:
        values = _by_network(rows, descending)[:, :count]  # the keys then go, unless the positions are read
    else:
        values = gather(rows, [None, positions])
    return values.reshape(*x.shape[:-1], count), positions.reshape(*x.shape[:-1], count)


def _expand_sort(step: Instruction) -> list[Tasks]:
    (keys,), (x,) = step.outputs, step.inputs
    grid = Grid.streaming(x.shape, whole_rows=True)
    arguments = [*grid.extents(), *grid.matrices(keys, x), x.strides[-1]]
    return [tasks((moves.sort_keys, x.dtype, step.option), arguments, 10 * x.size * x.shape[-1].bit_length())]


def _by_network(rows: StridedView, descending: bool) -> StridedView:
    """Sort many short rows side by side, with no branch on their values."""
    program = rows.program
    pairs = program.constant(list(_merge_exchange(rows.shape[1])), "int64")
    result = program.empty(rows.shape[::-1], "float32")
    program.compute(Instruction(_expand_network, (result,), (program.dense(rows.transposed), pairs), descending))
    return result.transposed


def _merge_exchange(size: int) -> Iterator[tuple[int, int]]:
    """Yield the comparisons of Batcher's sorting network: algorithm 5.2.2M of Knuth's volume 3."""
    powers = [1 << exponent for exponent in reversed(range((size - 1).bit_length()))]
    for p in powers:
        for distance, remainder in [(p, 0), *((q - p, p) for q in powers if q > p)]:
            yield from ((i, i + distance) for i in range(size - distance) if i & p == remainder)


def _expand_network(step: Instruction) -> list[Tasks]:
    (result,), (x, pairs) = step.outputs, step.inputs
    grid = Grid(x.shape, (x.shape[0], 8 * LANES))
    arguments = [*grid.extents(), pairs.shape[0], *grid.matrices(result, x), pairs.address]
    return [tasks((moves.sort_columns, step.option), arguments, 2 * pairs.size * x.shape[1] / LANES)]


@rule("Sort")
def _sort(use: Use, x: StridedView) -> tuple[StridedView, ...]:
    axis = use.attributes["axis"] % len(x.shape)
    order = [*range(axis), *range(axis + 1, len(x.shape)), axis]
    results = _sorted(x.permute(order), x.shape[axis], use.attributes["descending"])
    return tuple(result.unpermute(order) for result in results)


@rule("TopK")
def _top(use: Use, x: StridedView, _: Any) -> tuple[StridedView, StridedView]:
    return _sorted(x, use.type[0].shape[-1], True)

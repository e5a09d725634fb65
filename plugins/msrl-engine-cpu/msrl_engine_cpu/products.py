"""Matrix products: picks the cheapest of four forms for the shapes and layouts at hand, and cuts it into tasks."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from msrl_core.arrays import Array, Shape
from msrl_engine_cpu.kernels import products
from msrl_engine_cpu.kernels.target import LANES, REGISTERS
from msrl_engine_cpu.program import NARROW, Instruction, UnsupportedError, once
from msrl_engine_cpu.reductions import total
from msrl_engine_cpu.tasks import Grid, Tasks, tasks
from msrl_engine_cpu.view import StridedView

# The rows of a tile for each width in vectors, as far as the registers reach.
_HEIGHTS = {1: 8, 2: 8, 3: 8, 4: 6} if REGISTERS == 32 else {1: 8, 2: 6}
_PANEL = max(_HEIGHTS) * LANES
_INNER_HEIGHT = REGISTERS // 8
_DOT_STEP = {1: 2.5, 2: 6, 4: 8}  # cycles for a vector of depth, by height; a low tile waits for its loads
_DEPTH = 512  # of one pass, so that a panel of b stays in the second cache
_PART, _SPARING = 256, 4  # a part's least depth, and how many times larger the operands are than the partial results
_TASK = 12_000  # cycles
_WIDE = 8 * _PANEL  # rows this far apart leave a panel few of the first cache's sets
_FIRST, _MANY = 2**15, 256  # bytes in the first cache, and rows that repay a copy for its sake
_NEAR = 2**19  # bytes of b that stay in the second cache


class Product(NamedTuple):
    """The option of a product's step, whose inputs are a, b, the addend and the other operand of `finish`."""

    finish: str = "copy"
    row_offsets: Array | None = None
    depth_offsets: Array | None = None


@once
def matmul(a: StridedView, b: StridedView) -> StridedView:
    """Multiply matrices, or stacks of them with broadcasting."""
    if a.dtype != "float32" or b.dtype != "float32":
        raise UnsupportedError("products of integers")
    if len(a.shape) > 2 and len(b.shape) == 2:
        return matmul(a.reshape(-1, a.shape[-1]), b).reshape(*a.shape[:-1], -1)
    if a.shape[-1] == 1 and b.shape[-1] < LANES:
        return a * b
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = a.broadcast(batch + a.shape[-2:]), b.broadcast(batch + b.shape[-2:])
    rows, columns = a.shape[-2], b.shape[-1]
    # A transposed result is usually transposed back, but a tall and narrow one is what later steps want.
    untransposing = 0 if columns < NARROW and rows >= LANES else _copy_cycles(rows, columns)
    swapped = (b.transposed, a.transposed)
    _, form, swap = min(
        (_outer_cycles(a, b), 0, False),
        (_inner_cycles(a, b), 1, False),
        (_outer_cycles(*swapped) + untransposing, 0, True),
        (_inner_cycles(*swapped) + untransposing, 1, True),
    )
    left, right = swapped if swap else (a, b)
    result = _inner(left, right) if form else contract(_for_reading(left, right.shape[-1]), right, 1)
    return result.transposed if swap else result


def contract(a: StridedView, b: StridedView, row_axes: int) -> StridedView:
    """Multiply by b, [..., depth, columns]. After the batch, a has `row_axes` axes of rows, and then axes of depth."""
    split = len(b.shape) - 2 + row_axes
    depth = a.shape[split:]
    parts = _depth_parts(math.prod(a.shape[split - row_axes : split]), depth, b.shape[-1])
    if parts == 1 or math.prod(b.shape[:-2]) > 1:  # a stack is shared between cores as it is
        return _contract(a, b, row_axes)
    a = a.reshape(*a.shape[:split], parts, -1, *depth[1:])
    a = a.permute([split, *range(split), *range(split + 1, len(a.shape))])
    b = b.reshape(*b.shape[:-2], parts, -1, b.shape[-1])
    return total(_contract(a, b.permute([-3, *range(len(b.shape) - 3), -2, -1]), row_axes), 0)[0]


def _depth_parts(rows: int, depth: Shape, columns: int) -> int:
    """Return into how many products to cut a deep one with a small result, such as a weight's gradient over a batch.

    A core then reads only the samples that it has computed. The cut depends on shapes alone, and so does the sum.
    """
    length = math.prod(depth)
    most = min(length // _PART, length * (rows + columns) // (_SPARING * rows * columns)) if rows < length else 1
    return max((parts for parts in range(2, most + 1, 2) if depth[0] % parts == 0), default=1)


def _contract(a: StridedView, b: StridedView, row_axes: int) -> StridedView:
    batch = b.shape[:-2]
    split = len(batch) + row_axes
    rows = a.strided(a.shape[len(batch) : split], a.strides[len(batch) : split])
    depth = a.strided(a.shape[split:], a.strides[split:])
    option = Product("copy", rows.offsets().ravel(), depth.offsets().ravel())
    result = a.program.empty((*batch, rows.size, b.shape[-1]), "float32")
    in_place = b.shape[-1] == 1 or (b.strides[-1] == 1 and (rows.size < 48 or _stays_cached(b, rows.size)))
    _record(_expand_outer, result, a, _panels(b) if in_place else _packed(b), option)
    return result.reshape(*batch, *rows.shape, -1)


def _inner(a: StridedView, b: StridedView) -> StridedView:
    result = a.program.empty((*a.shape[:-1], b.shape[-1]), "float32")
    _record(_expand_inner, result, _by_rows(a), _by_rows(b.transposed), Product())
    return result


def _record(
    expand: Callable[[Instruction], list[Tasks]], result: StridedView, a: StridedView, b: StridedView, option: Product
) -> None:
    zero = a.program.stored(bytes(4 * result.shape[-1]), "float32").broadcast(result.shape)
    a.program.compute(Instruction(expand, (result,), (a, b, zero, zero), option))


def _by_rows(x: StridedView) -> StridedView:
    return x if x.shape[-1] == 1 or x.strides[-1] == 1 else x.program.dense(x)


def _for_reading(a: StridedView, columns: int) -> StridedView:
    """A large transposed operand is read faster after a copy, if it is read for many panels."""
    return _by_rows(a) if columns > 4 * _PANEL and a.strides[-1] >= _WIDE else a


def _stays_cached(b: StridedView, rows: int) -> bool:
    """Rows that are aligned, and near enough not to crowd a few sets of the cache, gain nothing from a copy.

    A deep panel crowds them even so, which is worth a copy if it is read for many `rows`.
    """
    (depth, columns), stride = b.shape[-2:], abs(b.strides[-2])
    crowded = rows >= _MANY and columns > 2 * _PANEL and 4 * stride * min(depth, _DEPTH) > 2 * _FIRST
    return (stride % LANES == 0 or columns < LANES) and stride <= _WIDE and not crowded


def _panels(b: StridedView) -> StridedView:
    """Return b as [..., panel, depth, first column of the panel]."""
    *batch, depth, columns = b.shape
    return b.strided((*batch, -(-columns // _PANEL), depth, 1), (*b.strides[:-2], _PANEL, b.strides[-2], 0))


@once
def _packed(b: StridedView) -> StridedView:
    """Copy b so that each panel is contiguous and its rows are aligned, and return it as `_panels` does."""
    *batch, depth, columns = b.shape
    whole, rest = divmod(columns, _PANEL)
    packed = b.program.empty((*batch, whole + bool(rest), depth, min(_PANEL, _vectors(columns) * LANES)), "float32")
    if whole:
        strides = (*b.strides[:-2], _PANEL * b.strides[-1], *b.strides[-2:])
        b.program.copy(packed[..., :whole, :, :], b.strided((*batch, whole, depth, _PANEL), strides))
    if rest:
        b.program.copy(packed[..., whole, :, :rest], b[..., -rest:])
    return packed[..., :1]


def _vectors(count: int) -> int:
    return -(-count // LANES)


def _height(rows: int, width: int) -> int:
    """Return the rows of a tile: the most that fit, or fewer where the last tile would waste much of the work."""
    most = _HEIGHTS[width]
    if rows <= 4:
        return 2
    return 4 if width > 1 and -(-rows // most) * most > 1.1 * -(-rows // 4) * 4 else most


def _inner_height(rows: int) -> int:
    return 1 if rows == 1 else _INNER_HEIGHT


def _copy_cycles(rows: int, columns: int) -> float:
    if min(rows, columns) == 1:
        return 0
    return 20 + (rows * columns if min(rows, columns) < 4 else 4 * LANES * _vectors(rows) * _vectors(columns))


def _tile_cycles(rows: int, depth: int, columns: int) -> float:
    """Two vectors are multiplied and added in a cycle, but each total takes four cycles to come round."""
    width = min(_vectors(columns), max(_HEIGHTS))
    height = _height(rows, width)
    step = max(4, height * width / 2, (height + width) / 1.5)
    return -(-rows // height) * _vectors(columns) / width * (depth * step + 1.5 * height * width + 10)


def _outer_cycles(a: StridedView, b: StridedView) -> float:
    depth, columns = b.shape[-2:]
    return _tile_cycles(a.shape[-2], depth, columns) + (b.strides[-1] != 1) * _copy_cycles(depth, columns)


def _dot_cycles(rows: int, depth: int, columns: int) -> float:
    height = _inner_height(rows)
    return -(-rows // height) * -(-columns // 4) * (_DOT_STEP[height] * _vectors(depth) + 25)


def _inner_cycles(a: StridedView, b: StridedView) -> float:
    rows, (depth, columns) = a.shape[-2], b.shape[-2:]
    copies = (a.strides[-1] != 1) * _copy_cycles(rows, depth) + (b.strides[-2] != 1) * _copy_cycles(depth, columns)
    return _dot_cycles(rows, depth, columns) + copies


def _expand_outer(step: Instruction) -> list[Tasks]:
    depth, columns = step.inputs[1].shape[-2], step.outputs[0].shape[-1]
    whole = columns - columns % _PANEL
    passes = -(-depth // _DEPTH)
    return [
        _outer_pass(step, range(depth * index // passes, depth * (index + 1) // passes), span)
        for index in range(passes)
        for span in (slice(0, whole), slice(whole, columns))
        if span.stop > span.start
    ]


def _outer_pass(step: Instruction, depths: range, span: slice) -> Tasks:
    a, b, addend, other = step.inputs
    finish, row_offsets, depth_offsets = step.option
    result, addend, other = (view[..., span] for view in (step.outputs[0], addend, other))
    *batch, rows, columns = result.shape
    width = _vectors(min(columns, _PANEL))
    height = _height(rows, width)
    # A task is long enough to be worth claiming, and to use a panel that it had to fetch from afar several times.
    least = 16 if 4 * len(depths) * columns > _NEAR else 4
    tiles = max(least, int(_TASK / _tile_cycles(height, len(depths), width * LANES)))
    tiles = tiles if columns <= _PANEL else least  # the next panel then finds these rows of the result still cached
    blocks = -(-rows // (tiles * height))
    grid = Grid(result.shape, (-(-rows // (blocks * height)) * height, _PANEL))
    b = b[..., span.start // _PANEL :, depths.start :, 0]
    arguments = [
        *grid.extents(),
        len(depths),
        *grid.matrices(result, result if depths.start else addend, other),
        products.FINISHES.index(finish) if depths.stop == len(depth_offsets) else 0,
        grid.address(a.strided((*batch, 1, 1), (*a.strides[: len(batch)], 0, 0))),
        row_offsets.ctypes.data + 8 * grid.start(-2),
        depth_offsets.ctypes.data + 8 * depths.start,
        grid.address(b[..., :1, :1]) + 4 * b.strides[-2] * (grid.start(-1) // _PANEL),
        b.strides[-1],
    ]
    cycles = math.prod(batch) * _tile_cycles(rows, len(depths), columns)
    return tasks((products.outer, height, width, columns % LANES != 0), arguments, cycles)


def _expand_inner(step: Instruction) -> list[Tasks]:
    (result,), (a, b, addend, other) = step.outputs, step.inputs
    *batch, rows, columns = result.shape
    depth = a.shape[-1]
    block_rows = min(rows, 16 * _INNER_HEIGHT)
    grid = Grid(result.shape, (block_rows, LANES * max(1, int(_TASK / _dot_cycles(block_rows, depth, LANES)))))
    arguments = [
        *grid.extents(),
        depth,
        *grid.matrices(result, addend, other),
        products.FINISHES.index(step.option.finish),
        *grid.matrices(a[..., :1]),
        grid.address(b[..., :1].transposed),
        b.strides[-2],
    ]
    return [
        tasks((products.inner, _inner_height(rows)), arguments, math.prod(batch) * _dot_cycles(rows, depth, columns))
    ]

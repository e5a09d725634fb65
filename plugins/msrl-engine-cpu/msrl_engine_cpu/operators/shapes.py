"""Operators that arrange values and compute nothing. Most are only a new view."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from msrl_engine_cpu.operators.rules import Use, elementwise, known, rule
from msrl_engine_cpu.program import UnsupportedError
from msrl_engine_cpu.view import StridedView

__all__ = ["slice_key"]

rule("TupleGetItem", lambda use, items, index: items[index])
rule("UpdateState", lambda use, *_: None)
# No buffer is written twice, so a value is its own snapshot. The types and shapes of results are applied for all rules.
elementwise("Load TensorMove Cast Contiguous", lambda use, x, *_: x)
rule("Reshape Flatten FlattenExt ExpandDims ExpandDimsView Squeeze BroadcastTo", lambda use, x, *_: x)
elementwise("Zeros NewZeros ZerosLikeExt", lambda use, *_: use.tensor(0))
rule("Eye", lambda use, *_: use.tensor(np.eye(*use.type.shape)))
elementwise("FillV2", lambda use, _, value: use.tensor(value))
rule("Transpose TransposeView", lambda use, x, order, *_: x.permute(known(order)))
rule("NarrowView", lambda use, x, axis, start, size, *_: x.along(axis, slice(start, start + size or None)))
rule("Concat", lambda use, parts, axis: concatenate([*map(use.tensor, parts)], axis))
rule("Stack", lambda use, parts: _stack(use, parts, use.attributes["axis"]))
rule("Unstack", lambda use, x: tuple(x.along(use.attributes["axis"], index) for index in range(len(use.type))))
rule("Split", lambda use, x, axis, _: _split(use, x, axis))
rule("SplitWithSize SplitTensor Chunk", lambda use, x, _, axis: _split(use, x, axis))
rule("Slice", lambda use, x, begin, _: x[_box(begin, use.type.shape)])
rule("SliceGrad", lambda use, dy, x, begin, _: embed(dy, x.shape, _box(begin, dy.shape)))


def embed(x: StridedView, shape: tuple[int, ...], key: Any, fill: Any = 0) -> StridedView:
    """Return a tensor that is `x` at `key`, and `fill` elsewhere."""
    program = x.program
    result = program.empty(shape, x.dtype)
    if x.size < result.size:
        program.copy(result, fill if isinstance(fill, StridedView) else program.constant(fill, x.dtype))
    program.copy(result[key], x.reshape(*result[key].shape))
    if not isinstance(fill, StridedView) and fill == 0:
        program.results[embed, result] = [(key, x)]
    return result


def add(a: StridedView, b: StridedView) -> StridedView:
    """Add two tensors. Where they are zeros around parts that do not overlap, as the gradients of slices are, copy."""
    program = a.program
    first, second = (program.results.get((embed, each)) for each in (a, b))
    if not (first and second and (a.shape, a.dtype) == (b.shape, b.dtype)):
        return a + b
    counts = np.zeros(a.shape, np.uint8)
    for key, _ in first + second:
        counts[key] += 1
    if counts.max() > 1:
        return a + b
    result = program.empty(a.shape, a.dtype)
    if not counts.all():
        program.copy(result, program.constant(0, a.dtype))
    for key, x in first + second:
        program.copy(result[key], x.reshape(*result[key].shape))
    program.results[embed, result] = first + second
    return result


def concatenate(parts: Sequence[StridedView], axis: int) -> StridedView:
    """Join tensors of one type along an axis."""
    program, sizes, shape = parts[0].program, tuple(part.shape[axis] for part in parts), list(parts[0].shape)
    shape[axis] = sum(sizes)
    result = program.empty(tuple(shape), parts[0].dtype)
    for place, part in zip(split(result, axis, sizes), parts, strict=True):
        program.copy(place, part)
        program.results[concatenate, place] = part
    return result


def split(x: StridedView, axis: int, sizes: Sequence[int]) -> tuple[StridedView, ...]:
    """Cut a tensor along an axis. Where that undoes a concatenation, return its parts, so that it need not run."""
    pieces = (x.along(axis, slice(*span)) for span in itertools.pairwise([0, *itertools.accumulate(sizes)]))
    return tuple(x.program.results.get((concatenate, piece), piece) for piece in pieces)


def _stack(use: Use, parts: Sequence[StridedView], axis: int) -> StridedView:
    axis %= len(use.type.shape)
    return concatenate([use.tensor(part)[(slice(None),) * axis + (None,)] for part in parts], axis)


def _split(use: Use, x: StridedView, axis: int) -> tuple[StridedView, ...]:
    return split(x, axis, [part.shape[axis] for part in use.type])


def _box(begin: Any, shape: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(start, start + size or None) for start, size in zip(known(begin), shape, strict=True))


def slice_key(begins: Any, ends: Any, steps: Any, *masks: int) -> tuple[Any, ...]:
    """Decode a strided slice. Each mask has a bit for each item of the key."""
    key: list[Any] = []
    for position, (begin, end, step) in enumerate(zip(begins, ends, steps, strict=True)):
        no_begin, no_end, ellipsis, new_axis, shrink = (mask >> position & 1 for mask in masks)
        span = slice(None if no_begin else begin, None if no_end else end, step)
        key.append(... if ellipsis else None if new_axis else (0 if no_begin else begin) if shrink else span)
    return tuple(key)


@rule("StridedSlice")
def _strided_slice(use: Use, x: StridedView, *settings: Any) -> StridedView:
    part = x[slice_key(*known(settings))]
    if part.shape != use.type.shape:
        raise UnsupportedError("a strided slice with these masks")
    return part


@rule("StridedSliceGrad")
def _strided_slice_grad(use: Use, dy: StridedView, _: Any, *bounds: Any) -> StridedView:
    masks = (use.attributes[f"{name}_mask"] for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis"))
    return embed(dy, use.type.shape, slice_key(*known(bounds), *masks))


@rule("TensorCopySlices")
def _assign_slices(use: Use, x: StridedView, values: StridedView, *bounds: Any) -> StridedView:
    key = slice_key(*known(bounds), *[0] * 5)
    return embed(use.tensor(values), x.shape, key, x)


@rule("Tril")
def _lower_triangle(use: Use, x: StridedView) -> StridedView:
    return use.tensor(np.tri(x.shape[-2], x.shape[-1], use.attributes["diagonal"]), "bool").then("where", x, 0)


@rule("Triu")
def _upper_triangle(use: Use, x: StridedView, diagonal: int) -> StridedView:
    return use.tensor(np.tri(x.shape[-2], x.shape[-1], diagonal - 1), "bool").then("where", 0, x)


@rule("TransposeExtView")
def _swap_axes(use: Use, x: StridedView, first: int, second: int, *_: Any) -> StridedView:
    order = list(range(len(x.shape)))
    order[first], order[second] = order[second], order[first]
    return x.permute(order)


@rule("ReverseV2")
def _reverse(use: Use, x: StridedView, axes: Any) -> StridedView:
    for axis in known(axes):
        x = x.along(axis, slice(None, None, -1))
    return x


@rule("Tile")
def _tile(use: Use, x: StridedView, _: Any) -> StridedView:
    x = x[(None,) * (len(use.type.shape) - len(x.shape))]
    shape = [part for size, whole in zip(x.shape, use.type.shape, strict=True) for part in (whole // size, size)]
    return x.strided(shape, [part for stride in x.strides for part in (0, stride)])


@rule("Pad")
def _pad_with_zeros(use: Use, x: StridedView) -> StridedView:
    return embed(x, use.type.shape, _box(tuple(before for before, _ in use.attributes["paddings"]), x.shape))


@rule("PadV3")
def _pad(use: Use, x: StridedView, paddings: Any, fill: Any = 0) -> StridedView:
    if use.attributes["mode"] != "constant" or not use.attributes["paddings_contiguous"]:
        raise UnsupportedError("padding that is not constant")
    paddings = known(paddings)
    pairs = list(zip(paddings[::2], paddings[1::2], strict=True))[::-1]  # the last axis comes first; negative ones cut

    def inside(sign: int) -> tuple[Any, ...]:
        return (..., *(slice(max(0, sign * before), -max(0, sign * after) or None) for before, after in pairs))

    return embed(x[inside(-1)], use.type.shape, inside(1), fill or 0)

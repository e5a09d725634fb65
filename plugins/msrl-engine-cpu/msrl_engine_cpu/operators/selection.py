"""Reductions, and operators that take indices."""

from typing import Any

import numpy as np

from msrl_core.arrays import Shape
from msrl_engine_cpu.indexing import Indices, gather, scatter
from msrl_engine_cpu.operators.rules import Rule, Use, known, rule
from msrl_engine_cpu.program import UnsupportedError
from msrl_engine_cpu.reductions import axes_of, find_extreme, mean, reduce, total
from msrl_engine_cpu.view import StridedView


def _reduction(kind: str) -> Rule:
    return lambda use, x, axes=None, *_: reduce(use.tensor(x), kind, axes_of(x, known(axes)))


def _position(largest: bool) -> Rule:
    def position(use: Use, x: StridedView, axis: int | None, *_: Any) -> StridedView:
        return find_extreme(
            x.reshape(-1) if axis is None or not x.shape else x, axis or 0, largest, use.type.dtype.name
        )

    return position


def _with_value(largest: bool, *, value_first: bool) -> Rule:
    def both(use: Use, x: StridedView, axis: int, _: bool) -> tuple[StridedView, StridedView]:
        value = reduce(x, "maximum" if largest else "minimum", axes_of(x, axis))
        position = find_extreme(x if x.shape else x[None], axis, largest, "int64")
        return (value, position) if value_first else (position, value)

    return both


rule("SumExt", _reduction("add"))
rule("ReduceMax ReduceAny Max", _reduction("maximum"))
rule("ReduceMin ReduceAll Min", _reduction("minimum"))
rule("ReduceProd ProdExt", _reduction("mul"))
rule("Argmax ArgMaxExt", _position(True))
rule("Argmin", _position(False))
rule("ArgMaxWithValue", _with_value(True, value_first=False))
rule("ArgMinWithValue", _with_value(False, value_first=False))
rule("MaxDim", _with_value(True, value_first=True))
rule("MinDim", _with_value(False, value_first=True))


@rule("ReduceSum")
def _sum(use: Use, x: StridedView, axes: Any, _: bool, skip_if_no_axis: bool) -> StridedView:
    return x if skip_if_no_axis and known(axes) == () else total(use.tensor(x), known(axes))


@rule("ReduceMean MeanExt")
def _mean(use: Use, x: StridedView, axes: Any, *_: Any) -> StridedView:
    if use.type.dtype != "float32":
        raise UnsupportedError("a mean in integers")
    return mean(use.tensor(x), known(axes))


@rule("ReduceStd")
def _deviation(use: Use, x: StridedView, axes: Any, unbiased: bool, _: bool) -> tuple[StridedView, StridedView]:
    centre = mean(x, known(axes))
    squares = total((x - centre) * (x - centre), known(axes))
    return (squares / (x.size // centre.size - unbiased)).then("sqrt"), centre


@rule("CumSum")
def _running_sum(use: Use, x: StridedView, axis: Any, exclusive: bool, reverse: bool) -> StridedView:
    """Add the tensor to itself shifted by 1, 2, 4 and so on."""
    x = x if x.shape else x[None]
    axis, direction = known(axis), slice(None, None, -1 if reverse else 1)

    def shifted(values: StridedView, distance: int) -> StridedView:
        result = use.program.empty(values.shape, values.dtype)
        use.program.copy(result.along(axis, slice(distance)), use.tensor(0))
        if distance < values.shape[axis]:
            use.program.copy(result.along(axis, slice(distance, None)), values.along(axis, slice(-distance)))
        return result

    sums = use.tensor(x).along(axis, direction)
    for power in range((x.shape[axis] - 1).bit_length()):
        sums = sums + shifted(sums, 2**power)
    return (shifted(sums, 1) if exclusive else sums).along(axis, direction)


rule("CumsumExt", lambda use, x, axis, _: _running_sum(use, x, axis, False, False))


def _along(axis: Any, index: StridedView) -> Indices:
    return [index if other == known(axis) % len(index.shape) else None for other in range(len(index.shape))]


def _columns(indices: StridedView) -> Indices:
    return [indices[..., axis] for axis in range(indices.shape[-1])]


def _zeros(use: Use) -> StridedView:
    return use.tensor(0).broadcast(use.type.shape)


def _scatter_along(
    use: Use, x: StridedView, axis: int, index: StridedView, values: Any, reduction: Any = 0
) -> StridedView:
    if reduction not in (None, 0, 1):
        raise UnsupportedError("a scatter that multiplies")
    values = use.tensor(values)
    values = values[tuple(slice(size) for size in index.shape)] if values.shape else values
    return scatter(x, _along(axis, index), values, add=reduction == 1, like=x)


def _update(use: Use, x: StridedView, indices: StridedView, values: StridedView, *_: Any) -> StridedView:
    return scatter(x, _columns(indices), values, add=False)


rule("GatherD", lambda use, x, axis, index: gather(x, _along(axis, index)))
rule("GatherDGradV2", lambda use, x, axis, index, dy: scatter(_zeros(use), _along(axis, index), dy, add=True, like=x))
rule("GatherNd", lambda use, x, indices: gather(x, _columns(indices)))
rule("ScatterNd", lambda use, indices, values, _: scatter(_zeros(use), _columns(indices), values, add=True))
rule("Scatter ScatterValue", _scatter_along)
rule("InplaceScatterSrc", _scatter_along, writes=(0,))
rule("TensorScatterUpdate", _update)
rule("ScatterNdUpdate", _update, writes=(0,))


@rule("UnsortedSegmentSum")
def _segment_sum(use: Use, values: StridedView, index: StridedView, _: Any) -> StridedView:
    """A negative id is left out, except in the gradient of a gather, which counted it from the end."""
    of_gather = "/Grad_Gather/" in use.attributes.get("scope", "")
    return scatter(_zeros(use), [index], values, add=True, wrap=of_gather)


@rule("Gather")
def _take(use: Use, x: StridedView, index: StridedView, axis: Any, batch_axes: int) -> StridedView:
    if batch_axes:
        raise UnsupportedError("a gather with batch axes")
    axis = known(axis) % len(x.shape)
    return gather(x, [*[None] * axis, index[(None,) * axis].broadcast(x.shape[:axis] + index.shape)])


@rule("OneHot")
def _one_hot(use: Use, index: StridedView, _: Any, on: StridedView, off: StridedView, axis: int) -> StridedView:
    axis %= len(use.type.shape)
    classes = np.arange(use.type.shape[axis]).reshape(-1, *[1] * (len(index.shape) - axis))
    index = index if index.dtype == "int32" else index.to("int64")
    hot = use.program.apply(
        "eq", index[(slice(None),) * axis + (None,)], use.tensor(classes, index.dtype), dtype="bool"
    )
    return hot.then("where", use.tensor(on), use.tensor(off))


@rule("ReverseSequence")
def _reverse_sequences(use: Use, x: StridedView, lengths: StridedView) -> StridedView:
    time, batch = use.attributes["seq_dim"], use.attributes["batch_dim"]
    steps, lengths = (
        vector.reshape(*(-1 if other == axis else 1 for other in range(max(time, batch) + 1)))
        for vector, axis in ((use.tensor(np.arange(x.shape[time]), lengths.dtype), time), (lengths, batch))
    )
    return gather(x, _along(time, (steps < lengths).then("where", lengths - 1 - steps, steps)))


def _nearest(use: Use, source: Shape, target: Shape, *settings: bool) -> Indices:
    """Return the pixel of a picture with channels last that each pixel of the resized one takes."""
    if any(settings):
        raise UnsupportedError("resizing with aligned corners or with centred pixels")
    rows, columns = (
        (np.arange(new, dtype=np.float32) * np.float32(old / new)).astype(int).clip(max=old - 1)
        for old, new in zip(source[2:], target[2:], strict=True)
    )
    return [None, *(use.tensor(index, "int32").broadcast((source[0], *target[2:])) for index in np.ix_(rows, columns))]


@rule("ResizeNearestNeighborV2")
def _resize(use: Use, x: StridedView, _: Any, *settings: bool) -> StridedView:
    return gather(x.move_last(1), _nearest(use, x.shape, use.type.shape, *settings)).permute((0, 3, 1, 2))


@rule("ResizeNearestNeighborV2Grad")
def _resize_grad(use: Use, dy: StridedView, _: Any, *settings: bool) -> StridedView:
    indices = _nearest(use, use.type.shape, dy.shape, *settings)
    return scatter(_zeros(use).move_last(1), indices, dy.move_last(1), add=True).permute((0, 3, 1, 2))

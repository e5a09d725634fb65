"""How each MindSpore operator that is not elementwise becomes ONNX nodes.

A rule takes a `Use` and the operator's inputs, and returns the name of its result, or of each.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from msrl_compress.formats.onnx.builder import Builder, code_of
from msrl_core import InputError
from msrl_engine_cpu.operators.convolution import padding_of, same_padding
from msrl_engine_cpu.operators.pooling import adaptive_windows
from msrl_engine_cpu.operators.shapes import slice_key

Rule = Callable[..., Any]

RULES: dict[str, Rule] = {}

_END = 2**63 - 1


class Use(NamedTuple):
    """One use of an operator: the type of its output, and its attributes."""

    builder: Builder
    type: Any
    attributes: dict[str, Any]

    def __call__(self, op: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node."""
        return self.builder.add(op, *inputs, **attributes)

    def indices(self, index: Any) -> Any:
        """Return indices in the type that ONNX takes."""
        return self.builder.cast(index, np.int64)


def _rule(names: str, function: Rule | None = None) -> Any:
    if function is None:
        return lambda decorated: _rule(names, decorated)
    RULES.update(dict.fromkeys(names.split(), function))
    return function


def _numbers(value: Any) -> list[int]:
    return np.ravel(value).tolist()


def _swapped(rank: int, first: int = -2, second: int = -1) -> list[int]:
    order = list(range(rank))
    order[first], order[second] = order[second], order[first]
    return order


def _by_channel(use: Use, vector: Any, x: Any) -> Any:
    return vector if len(x.shape) < 3 else use("Reshape", vector, [-1] + [1] * (len(x.shape) - 2))


# Shapes

_rule("Cast", lambda use, x, *_: use("Cast", x, to=code_of(use.type.dtype)))  # a packed weight stays packed
_rule(
    "Reshape Flatten FlattenExt ExpandDims ExpandDimsView Squeeze",
    lambda use, x, *_: use("Reshape", x, use.type.shape),
)
_rule("BroadcastTo", lambda use, x, *_: use("Expand", x, use.type.shape))
_rule("Eye", lambda use, *_: np.eye(*use.type.shape).astype(use.type.dtype))
_rule("Transpose TransposeView", lambda use, x, axes, *_: use("Transpose", x, perm=[i % len(axes) for i in axes]))
_rule("TransposeExtView", lambda use, x, i, j, *_: use("Transpose", x, perm=_swapped(len(x.shape), i, j)))
_rule("Concat", lambda use, parts, axis: use("Concat", *parts, axis=axis))
_rule("NarrowView", lambda use, x, axis, start, size, *_: use("Slice", x, [start], [start + size or _END], [axis]))
_rule("Slice", lambda use, x, begin, _: use("Slice", x, _numbers(begin), np.add(_numbers(begin), use.type.shape)))
_rule("ReverseV2", lambda use, x, axes: use("Slice", x, *np.transpose([(-1, -_END, axis, -1) for axis in axes])))
_rule("Tril", lambda use, x: use("Trilu", x, use.attributes["diagonal"], upper=0))
_rule("Triu", lambda use, x, diagonal: use("Trilu", x, diagonal))
_rule("Pad", lambda use, x: use("Pad", x, np.ravel(use.attributes["paddings"], "F")))


@_rule("Stack")
def _stack(use: Use, parts: Sequence[Any]) -> str:
    axis = use.attributes["axis"]
    return use("Concat", *(use("Unsqueeze", part, [axis]) for part in parts), axis=axis)


@_rule("Unstack")
def _unstack(use: Use, x: Any) -> list[str]:
    return [use("Gather", x, index, axis=use.attributes["axis"]) for index in range(len(use.type))]


def _split(use: Use, x: Any, axis: int) -> list[str]:
    return use.builder.add_many("Split", len(use.type), x, [part.shape[axis] for part in use.type], axis=axis)


_rule("Split", lambda use, x, axis, _: _split(use, x, axis))
_rule("SplitWithSize SplitTensor Chunk", lambda use, x, _, axis: _split(use, x, axis))


@_rule("Tile")
def _tile(use: Use, x: Any, _: Any) -> str:
    shape = (1,) * (len(use.type.shape) - len(x.shape)) + x.shape
    return use("Tile", use("Reshape", x, shape), np.floor_divide(use.type.shape, shape))


@_rule("StridedSlice")
def _strided_slice(use: Use, x: Any, begins: Any, ends: Any, steps: Any, *masks: int) -> str:
    bounds = _numbers(begins), _numbers(ends), _numbers(steps)
    key = [item for item in slice_key(*bounds, *masks) if item is not None]
    cuts, at = [(0, _END, 0, 1)], key.index(...) if ... in key else len(key)
    for position, item in enumerate(key):
        span = slice(item, item + 1 or None, 1) if isinstance(item, int) else item
        if span is not ...:
            start, stop = (0, _END) if span.step > 0 else (-1, -_END)
            axis = position if position < at else position - len(key)
            cuts.append(
                (start if span.start is None else span.start, stop if span.stop is None else span.stop, axis, span.step)
            )
    return use("Reshape", use("Slice", x, *np.transpose(cuts[1:] or cuts)), use.type.shape)


@_rule("PadV3")
def _pad(use: Use, x: Any, paddings: Any, fill: Any = None) -> str:
    pairs = np.reshape(_numbers(paddings), (-1, 2))[::-1]  # the last axis comes first
    pads = np.pad(pairs, ((len(x.shape) - len(pairs), 0), (0, 0))).ravel("F")
    return use("Pad", x, pads, "" if fill is None else use.builder.cast(fill, x.dtype), mode=use.attributes["mode"])


# Indices

_rule("GatherD", lambda use, x, axis, index: use("GatherElements", x, index, axis=int(axis)))
_rule("GatherNd", lambda use, x, indices: use("GatherND", x, use.indices(indices)))
_rule("TensorScatterUpdate", lambda use, x, indices, values: use("ScatterND", x, use.indices(indices), values))


@_rule("Gather")
def _gather(use: Use, x: Any, index: Any, axis: Any, batch_axes: int) -> str:
    if batch_axes:
        raise InputError("it has a gather with batch axes")
    return use("Gather", x, index, axis=int(axis))


@_rule("OneHot")
def _one_hot(use: Use, index: Any, _: Any, on: Any, off: Any, axis: int) -> str:
    axis %= len(use.type.shape)
    classes = np.arange(use.type.shape[axis]).reshape(-1, *[1] * (len(index.shape) - axis))
    return use("Where", use("Equal", use("Unsqueeze", use.indices(index), [axis]), classes), on, off)


@_rule("ReverseSequence")
def _reverse_sequences(use: Use, x: Any, lengths: Any) -> str:
    time, batch = use.attributes["seq_dim"], use.attributes["batch_dim"]
    return use("ReverseSequence", x, use.indices(lengths), time_axis=time, batch_axis=batch)


def _top(use: Use, x: Any, axis: int, largest: bool) -> tuple[str, str]:
    values, positions = use.builder.add_many("TopK", 2, x, [use.type[0].shape[axis]], axis=axis, largest=largest)
    return values, use.builder.cast(positions, use.type[1].dtype)


_rule("Sort", lambda use, x: _top(use, x, use.attributes["axis"], use.attributes["descending"]))
_rule("TopK", lambda use, x, _: _top(use, x, -1, True))


# Reductions


def _reduce(use: Use, op: str, x: Any, axes: Any, result: Any) -> str:
    axes = (axes is not None and _numbers(axes)) or list(range(len(x.shape)))
    keep, wide = len(result.shape) == len(x.shape), np.int32 if result.dtype.itemsize < 4 else result.dtype
    x = use.builder.cast(x, wide)
    reduced = use(op, x, axes, keepdims=keep) if op == "ReduceSum" else use(op, x, axes=axes, keepdims=keep)
    return reduced if wide == result.dtype else use.builder.cast(reduced, result.dtype)


def _reduction(op: str) -> Rule:
    return lambda use, x, axes=None, *_: _reduce(use, op, x, axes, use.type)


def _position(use: Use, op: str, x: Any, axis: int | None, result: Any) -> str:
    source = use("Reshape", x, [-1]) if axis is None else x
    found = use(op, source, axis=axis or 0, keepdims=len(result.shape) == len(x.shape))
    return use.builder.cast(found, result.dtype)


def _with_value(kind: str, order: int) -> Rule:
    def both(use: Use, x: Any, axis: int, _: bool) -> tuple[str, ...]:
        value, position = use.type[::order]
        return (_reduce(use, f"Reduce{kind}", x, axis, value), _position(use, f"Arg{kind}", x, axis, position))[::order]

    return both


_rule("ReduceSum SumExt", _reduction("ReduceSum"))
_rule("ReduceMean MeanExt", _reduction("ReduceMean"))
_rule("ReduceMax ReduceAny Max", _reduction("ReduceMax"))
_rule("ReduceMin ReduceAll Min", _reduction("ReduceMin"))
_rule("ReduceProd ProdExt", _reduction("ReduceProd"))
_rule("Argmax ArgMaxExt", lambda use, x, axis, *_: _position(use, "ArgMax", x, axis, use.type))
_rule("Argmin", lambda use, x, axis, *_: _position(use, "ArgMin", x, axis, use.type))
_rule("ArgMaxWithValue", _with_value("Max", -1))
_rule("ArgMinWithValue", _with_value("Min", -1))
_rule("MaxDim", _with_value("Max", 1))
_rule("MinDim", _with_value("Min", 1))
_rule("CumSum", lambda use, x, axis, before, back: use("CumSum", x, int(axis), exclusive=before, reverse=back))
_rule("CumsumExt", lambda use, x, axis, _: use("CumSum", use.builder.cast(x, use.type.dtype), axis))


@_rule("ReduceStd")
def _deviation(use: Use, x: Any, axes: Any, unbiased: bool, _: bool) -> tuple[str, str]:
    axes, count = _numbers(axes) or list(range(len(x.shape))), math.prod(x.shape) // math.prod(use.type[0].shape)
    centre = use("ReduceMean", x, axes=axes)
    deviation = use("Div", use("ReduceL2", use("Sub", x, centre), axes=axes), np.float32((count - unbiased) ** 0.5))
    return use("Reshape", deviation, use.type[0].shape), use("Reshape", centre, use.type[0].shape)


# Layers


@_rule("MatMul BatchMatMul MatMulExt BatchMatMulExt")
def _matmul(use: Use, a: Any, b: Any, transpose_a: bool = False, transpose_b: bool = False) -> str:
    sides = ((a, transpose_a), (b, transpose_b))
    return use("MatMul", *(use("Transpose", x, perm=_swapped(len(x.shape))) if swap else x for x, swap in sides))


@_rule("Dense")
def _dense(use: Use, x: Any, weight: Any, bias: Any) -> str:
    product = _matmul(use, x, weight, False, len(weight.shape) > 1)
    return product if bias is None else use("Add", product, bias)


_rule("BiasAdd", lambda use, x, bias, layout: use("Add", x, bias if layout else _by_channel(use, bias, x)))
_rule("PReLU", lambda use, x, weight: use("PRelu", x, _by_channel(use, weight, x)))
_rule("Softmax", lambda use, x, axes: use("Softmax", x, axis=_numbers(axes)[0]))
_rule("LogSoftmax", lambda use, x, axis: use("LogSoftmax", x, axis=axis))
_rule(
    "LayerNorm", lambda use, x, gain, bias, axis, _, e: use("LayerNormalization", x, gain, bias, axis=axis, epsilon=e)
)
_rule("BatchNorm", lambda use, *inputs: use("BatchNormalization", *inputs[:5], epsilon=inputs[6]))


@_rule("GLU")
def _gated(use: Use, x: Any, axis: int) -> str:
    values, gates = use.builder.add_many("Split", 2, x, axis=axis)
    return use("Mul", values, use("Sigmoid", gates))


@_rule("GroupNorm")
def _group_norm(use: Use, x: Any, groups: int, gain: Any, bias: Any, epsilon: float) -> str:
    size, ones = math.prod(x.shape[1:]) // groups, np.ones(groups, np.float32)
    normal = use("InstanceNormalization", use("Reshape", x, [-1, groups, size]), ones, 0 * ones, epsilon=epsilon)
    return use("Add", use("Mul", use("Reshape", normal, x.shape), _by_channel(use, gain, x)), _by_channel(use, bias, x))


@_rule("L2Normalize")
def _normalize(use: Use, x: Any) -> str:
    length = use("ReduceL2", x, axes=_numbers(use.attributes["axis"]))
    return use("Div", x, use("Max", length, np.float32(use.attributes["epsilon"])))


@_rule("LSTM")
def _lstm(use: Use, x: Any, h: Any, c: Any, packed: Any) -> tuple[str, ...]:
    """MindSpore orders the gates input, forget, cell, output, and ONNX input, output, forget, cell."""
    size = use.attributes["hidden_size"]
    widths = [x.shape[-1], size, *[1] * use.attributes["has_bias"]]
    parts = use.builder.add_many("Split", len(widths), packed, [4 * size * width for width in widths])
    ordered = (use("Gather", use("Reshape", part, [4, -1]), [0, 3, 1, 2]) for part in parts)
    w_input, w_hidden, *bias = (use("Reshape", part, [1, 4 * size, -1]) for part in ordered)
    both = use("Pad", use("Reshape", bias[0], [1, -1]), [0, 0, 0, 4 * size]) if bias else ""
    y, *states = use.builder.add_many("LSTM", 3, x, w_input, w_hidden, both, "", h, c, hidden_size=size)
    return use("Squeeze", y, [1]), *states


# Pictures


def _convolution(use: Use, padding: Any) -> dict[str, Any]:
    settings = use.attributes
    steps = {"strides": settings["stride"][-2:], "dilations": settings["dilation"][-2:]}
    return {"pads": np.ravel(padding, "F").tolist(), "group": settings["group"], **steps}


@_rule("Conv2D")
def _convolve(use: Use, x: Any, weight: Any) -> str:
    return use(
        "Conv", x, weight, **_convolution(use, padding_of(use.attributes, x.shape, use.type.shape, weight.shape))
    )


@_rule("Conv2DTranspose Conv2DBackpropInput")
def _transposed(use: Use, x: Any, weight: Any, _: Any) -> str:
    padding = padding_of(use.attributes, use.type.shape, x.shape, weight.shape)
    settings = _convolution(use, padding)
    reach = np.subtract(x.shape[2:], 1) * settings["strides"] + np.subtract(weight.shape[2:], 1) * settings["dilations"]
    extra = use.type.shape[2:] + np.sum(padding, 1) - reach - 1
    return use("ConvTranspose", x, weight, output_padding=extra.tolist(), **settings)


def _pool(use: Use, op: str, x: Any, kernel: Any, strides: Any, mode: Any, **settings: Any) -> str:
    """`mode` names a padding, by a word or by a number, or is the padding before and after each axis."""
    axes, output = range(2 - len(x.shape), 0), (use.type if hasattr(use.type, "shape") else use.type[0]).shape
    padding = mode if isinstance(mode, list) else [(0, 0)] * len(axes)
    if mode in (1, "SAME", "same"):
        padding = [same_padding(x.shape[axis], output[axis], kernel[axis], strides[axis]) for axis in axes]
    pads = np.ravel(padding[axes.start :], "F").tolist()
    return use(op, x, kernel_shape=kernel[axes.start :], strides=strides[axes.start :], pads=pads, **settings)


_rule("AvgPool", lambda use, x, kernel, strides, mode, _: _pool(use, "AveragePool", x, kernel, strides, mode))
_rule(
    "MaxPool",
    lambda use, x: _pool(use, "MaxPool", x, *(use.attributes[name] for name in ("kernel_size", "strides", "pad_mode"))),
)


@_rule("MaxPool3DWithArgmax MaxPoolWithArgmaxV2")
def _padded_max_pool(use: Use, x: Any) -> str:
    settings = use.attributes
    kernel, padding = settings.get("ksize") or settings["kernel_size"], [(each, each) for each in settings["pads"]]
    options = {"ceil_mode": settings["ceil_mode"], "dilations": settings["dilation"][2 - len(x.shape) :]}
    return _pool(use, "MaxPool", x, kernel, settings["strides"], padding, **options)


@_rule("AvgPool3D")
def _padded_average_pool(use: Use, x: Any) -> str:
    settings = use.attributes
    options = {name: settings[name] for name in ("ceil_mode", "count_include_pad")}
    padding = np.reshape(settings["pad_list"], (-1, 2)).tolist()
    return _pool(use, "AveragePool", x, settings["kernel_size"], settings["strides"], padding, **options)


@_rule("AdaptiveAvgPool2D")
def _adaptive_average(use: Use, x: Any) -> str:
    rows, columns = (
        np.array([np.isin(range(size), window) / len(window) for window in adaptive_windows(size, count)], "float32")
        for size, count in zip(x.shape[-2:], use.type.shape[-2:], strict=True)
    )
    return use("MatMul", use("MatMul", rows, x), columns.T)


@_rule("AdaptiveMaxPool2D")
def _adaptive_maximum(use: Use, x: Any, _: Any) -> str:
    result = x
    for axis in (len(x.shape) - 2, len(x.shape) - 1):
        windows = adaptive_windows(x.shape[axis], use.type[0].shape[axis])
        places = [np.resize(window, max(map(len, windows))) for window in windows]  # a short one repeats itself
        result = use("ReduceMax", use("Gather", result, places, axis=axis), axes=[axis + 1], keepdims=0)
    return result


@_rule("ResizeNearestNeighborV2")
def _resize(use: Use, x: Any, *_: Any) -> str:
    settings = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return use("Resize", x, "", "", use.type.shape, **settings)

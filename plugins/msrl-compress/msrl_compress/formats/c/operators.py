"""How each ONNX operator becomes C. A rule takes the program, the node's inputs, and its attributes by name."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np
from onnx import helper
from onnx.reference import ReferenceEvaluator

from msrl_compress.formats.c.dense import dense
from msrl_compress.formats.c.program import Operand, Program, Tensor, address, in_order, type_name
from msrl_compress.formats.onnx.builder import OPSET
from msrl_core import InputError
from msrl_core.arrays import Array

RULES: dict[str, Callable[..., Any]] = {}

_MOVES = ("Identity", "Reshape", "Expand", "Transpose", "Slice", "Unsqueeze", "Squeeze", "Split", "Tile", "GatherND")
_FILLS = ("Pad", "Trilu")
_LANES = 16


def translate(program: Program, nodes: Sequence[Any], values: dict[str, Any]) -> None:
    """Add `nodes` to the program, and their results to `values`. What depends on constants alone is computed now."""
    computed = {name for name, value in values.items() if isinstance(value, Tensor)}
    for node in nodes:
        computed.update(node.output if computed.intersection(node.input) else ())
    used = {node.op_type for node in nodes if node.output[0] in computed}
    if missing := sorted(used - {*RULES, *_MOVES, *_FILLS}):
        raise InputError(f"a header holds dense and recurrent networks, and has no {', '.join(missing)}")
    for node in nodes:
        operands = [values[name] if name else None for name in node.input]
        if node.output[0] not in computed:
            results = _evaluate(node, operands)
        elif node.op_type in RULES:
            attributes = {item.name: helper.get_attribute_value(item) for item in node.attribute}
            results = [RULES[node.op_type](program, *operands, **attributes)]
        else:
            results = _move(program, node, *operands)
        values.update(zip(node.output, results, strict=True))


def _evaluate(node: Any, operands: Sequence[Any]) -> list[Any]:
    given = dict(zip(node.input, operands, strict=True))
    return [np.asarray(result) for result in ReferenceEvaluator(node, opsets={"": OPSET}).run(None, given)]


# Shapes and indices


def _move(program: Program, node: Any, x: Any, *settings: Any) -> list[Tensor]:
    """Apply the operator to the places of `x`, counted from 1 so that 0 is what it fills in."""
    if any(isinstance(each, Tensor) for each in settings):
        raise InputError(f"a header has no {node.op_type} whose positions depend on the input")
    fill = np.zeros((), x.dtype)
    if node.op_type == "Pad" and len(settings) > 1 and settings[1] is not None:
        fill, settings = settings[1], (settings[0], np.zeros((), np.int64))
    return [
        x.at(places - 1) if places.all() else _where(program, places > 0, x.at(np.maximum(places - 1, 0)), fill)
        for places in _evaluate(node, [np.asarray(x.places + 1), *settings])
    ]


def _concat(program: Program, *parts: Operand, axis: int) -> Operand:
    if len(parts) == 1:
        return parts[0]
    ends, shape = np.cumsum([part.shape[axis] for part in parts]), list(parts[0].shape)
    shape[axis] = int(ends[-1])
    result = program.empty(tuple(shape), parts[0].dtype)
    for part, places in zip(parts, np.split(result.places, ends[:-1], axis), strict=True):
        program.loop("{0} = {1};", result.at(places), part)
    return result


def _take_along(places: Array, index: Array, axis: int) -> Array:
    corner = [slice(None if each == axis else size) for each, size in enumerate(index.shape)]
    return np.take_along_axis(places[tuple(corner)], index, axis)


def _gather(take: Callable[..., Any], program: Program, x: Any, index: Operand, axis: int = 0) -> Tensor:
    axis %= len(x.shape)
    if not isinstance(index, Tensor):
        return x.at(take(x.places, index, axis))
    firsts = np.asarray(take(in_order(x.shape), np.zeros(index.shape, int), axis), np.int32)
    index = index.at(index.places.reshape(index.shape + (1,) * (len(x.shape) - axis - 1) * (take is np.take)))
    position = f"{{0}} + {math.prod(x.shape[axis + 1 :])} * $index({{1}}, {x.shape[axis]})"
    x = program.contiguous(x)
    return program.compute(f"{address(x)}[{position}]", x.dtype, firsts, index, reads_whole=[x])


RULES |= {
    "Concat": _concat,
    "Gather": functools.partial(_gather, np.take),
    "GatherElements": functools.partial(_gather, _take_along),
}


# Elementwise. As on the tape, a NaN in a first operand gives NaN.


def _formula(expression: str, dtype: Any = None) -> Callable[..., Tensor]:
    return lambda program, *operands: program.compute(expression, dtype or operands[0].dtype, *operands)


def _arithmetic(sign: str) -> Callable[..., Tensor]:
    def rule(program: Program, a: Operand, b: Operand) -> Tensor:
        wrapping = f"({type_name(a.dtype)})((uint64_t){{0}} {sign} (uint64_t){{1}})"  # a signed overflow is undefined
        return program.compute(f"{{0}} {sign} {{1}}" if a.dtype.kind == "f" else wrapping, a.dtype, a, b)

    return rule


def _from_math_library(name: str) -> Callable[..., Tensor]:
    def rule(program: Program, *operands: Operand) -> Tensor:
        dtype, arguments = operands[0].dtype, ", ".join(f"{{{i}}}" for i in range(len(operands)))
        return program.compute(f"{name}{'f' if dtype == np.float32 else ''}({arguments})", dtype, *operands)

    return rule


def _cast(program: Program, x: Tensor, to: int) -> Tensor:
    dtype = helper.tensor_dtype_to_np_dtype(to)
    value = "$whole((double){0})" if x.dtype.kind == "f" and dtype.kind in "iu" else "{0}"
    return x if x.dtype == dtype else program.compute(f"({type_name(dtype)}){value}", dtype, x)


def _where(program: Program, condition: Operand, yes: Operand, no: Operand) -> Tensor:
    choice = "$select({0}, {1}, {2})" if yes.dtype == np.float32 else "{0} ? {1} : {2}"
    return program.compute(choice, yes.dtype, condition, yes, no)


def _less(program: Program, a: Operand, b: Operand) -> Tensor:
    if not isinstance(b, Tensor) and b.dtype == np.float32 and np.isposinf(b).all():
        return program.compute("$is_below_infinity({0})", np.bool_, a, b)
    return program.compute("{0} < {1}", np.bool_, a, b)


RULES |= {
    **{op: _arithmetic(sign) for op, sign in (("Add", "+"), ("Sub", "-"), ("Mul", "*"))},
    **{op: _formula(f"${op.lower()}({{0}})") for op in ("Tanh", "Sigmoid", "Exp", "Log", "Softplus", "Erf", "Sqrt")},
    **{op: _from_math_library(op.lower()) for op in ("Sin", "Cos", "Pow", "Floor", "Ceil")},
    **{op: _formula(f"{{0}} {sign} {{1}}", np.bool_) for op, sign in (("And", "&"), ("Or", "|"), ("Xor", "!="))},
    "Round": _from_math_library("rint"),
    "Div": _formula("{0} / {1}"),
    "Max": _formula("{0} < {1} ? {1} : {0}"),
    "Min": _formula("{0} > {1} ? {1} : {0}"),
    "Abs": lambda program, x: program.compute("$abs({0})" if x.dtype == "f4" else "{0} < 0 ? -{0} : {0}", x.dtype, x),
    "Sign": _formula("{0} > 0 ? 1 : {0} < 0 ? -1 : {0}"),
    "Relu": lambda program, x: attrs.evolve(program.compute("{0} < 0 ? 0 : {0}", x.dtype, x), rectified=True),
    "PRelu": _formula("$select({0} < 0, {0} * {1}, {0})"),
    "Less": _less,
    "LessOrEqual": _formula("{0} <= {1}", np.bool_),
    "Equal": _formula("{0} == {1}", np.bool_),
    "Not": _formula("!{0}"),
    "Where": _where,
    "Cast": _cast,
}


# Reductions

_STEPS = {
    "Sum": "{0} += {1};",
    "Prod": "{0} *= {1};",
    "Max": "{0} = {0} < {1} ? {1} : {0};",
    "Min": "{0} = {0} > {1} ? {1} : {0};",
}


def _fold(program: Program, step: str, x: Tensor) -> Tensor:
    """Reduce the first axis."""
    result = program.compute("{0}", x.dtype, x.at(x.places[0]))
    program.loop(step, result, x.at(x.places[1:]))
    return result


def _reduce(kind: str, program: Program, x: Tensor, axes: Any, keepdims: int = 1) -> Tensor:
    axes = tuple(int(axis) % len(x.shape) for axis in axes)
    shape = x.places.sum(axes, keepdims=bool(keepdims)).shape
    places = np.moveaxis(x.places, axes, range(len(axes))).reshape(-1, *shape)
    if len(places) > _LANES and not len(places) % _LANES:  # lanes do not wait for each other
        x = _fold(program, _STEPS[kind], x.at(places.reshape(-1, _LANES, *shape)))
        places = x.places
    return x.at(places[0]) if len(places) == 1 else _fold(program, _STEPS[kind], x.at(places))


def _mean(program: Program, x: Tensor, axes: Any, keepdims: int = 1) -> Tensor:
    total = _reduce("Sum", program, x, axes, keepdims)
    return program.compute(f"{{0}} / {x.places.size // total.places.size}", x.dtype, total)


def _length(program: Program, x: Tensor, axes: Any) -> Tensor:
    squares = program.compute("{0} * {0}", x.dtype, x)
    return program.compute("$sqrt({0})", x.dtype, _reduce("Sum", program, squares, axes))


def _position(sign: str, program: Program, x: Tensor, axis: int, keepdims: int) -> Tensor:
    places = np.moveaxis(x.places, axis, 0)
    best, found = program.compute("{0}", x.dtype, x.at(places[0])), program.empty(places.shape[1:], np.int64)
    program.loop("{0} = 0;", found)
    counts = np.arange(1, len(places), dtype=np.int32).reshape(-1, *[1] * len(found.shape))
    step = f"{{{{ {{1}} = {{2}} {sign} {{0}} ? {{3}} : {{1}}; {{0}} = {{2}} {sign} {{0}} ? {{2}} : {{0}}; }}}}"
    program.loop(step, best, found, x.at(places[1:]), counts, writes=2)
    return found.at(np.expand_dims(found.places, axis)) if keepdims else found


RULES |= {
    **{f"Reduce{kind}": functools.partial(_reduce, kind) for kind in _STEPS},
    "ReduceMean": _mean,
    "ReduceL2": _length,
    "ArgMax": functools.partial(_position, ">"),
    "ArgMin": functools.partial(_position, "<"),
}


# Layers


def _matmul(program: Program, a: Operand, b: Operand) -> Tensor:
    if isinstance(a, Tensor) and not isinstance(b, Tensor) and b.ndim == 2 and b.dtype == np.float32:
        return dense(program, a, b)
    a, b = program.stored(a), program.stored(b)
    left, right = np.atleast_2d(a.places), b.places[:, None] if len(b.shape) == 1 else b.places
    result = program.empty((left @ right).shape, a.dtype)
    program.loop("{0} = 0;", result)
    sums, rows, columns = result.places[..., None, :], left[..., None], right[..., None, :, :]
    program.loop("{0} += {1} * {2};", result.at(sums), a.at(rows), b.at(columns))
    return result.at(result.places.reshape(np.shape(a.places @ b.places)))


def _softmax(expression: str, program: Program, x: Tensor, axis: int) -> Tensor:
    shifted = program.compute("{0} - {1}", x.dtype, x, _reduce("Max", program, x, [axis]))
    powers = program.compute("$exp({0})", x.dtype, shifted)
    total = _reduce("Sum", program, powers, [axis])
    return program.compute(expression, x.dtype, powers, shifted, total)


def _standardise(program: Program, centred: Tensor, variance: Operand, epsilon: float, *affine: Operand) -> Tensor:
    scale = program.compute("1 / $sqrt({0} + {1})", np.float32, variance, np.array(epsilon, np.float32))
    return program.compute("{0} * {1} * {2} + {3}", np.float32, centred, scale, *affine)


def _layer_norm(program: Program, x: Tensor, *affine: Operand, axis: int, epsilon: float) -> Tensor:
    axes = range(axis % len(x.shape), len(x.shape))
    centred = program.compute("{0} - {1}", x.dtype, x, _mean(program, x, axes))
    variance = _mean(program, program.compute("{0} * {0}", x.dtype, centred), axes)
    return _standardise(program, centred, variance, epsilon, *affine)


def _batch_norm(program: Program, x: Tensor, *vectors: Array, epsilon: float) -> Tensor:
    gain, bias, mean, variance = (vector.reshape(-1, *[1] * (len(x.shape) - 2)) for vector in vectors)
    return _standardise(program, program.compute("{0} - {1}", x.dtype, x, mean), variance, epsilon, gain, bias)


RULES |= {
    "MatMul": _matmul,
    "Softmax": functools.partial(_softmax, "{0} / {2}"),
    "LogSoftmax": functools.partial(_softmax, "{1} - $log({2})"),
    "LayerNormalization": _layer_norm,
    "BatchNormalization": _batch_norm,
}

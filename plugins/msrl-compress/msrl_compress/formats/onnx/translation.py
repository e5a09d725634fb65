"""Walks an exported graph. An elementwise operator is written as the tape's formulas, and any other by its rule."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from mindspore import nn

from msrl_compress.formats.onnx.builder import Builder, Value, code_of
from msrl_compress.formats.onnx.operators import RULES, Use
from msrl_core import InputError
from msrl_core.engine import Input, layout, leaves, regroup
from msrl_engine_cpu.decomposition import ELEMENTWISE, decompose
from msrl_engine_mindspore.graph import Graph, Node, export
from msrl_engine_mindspore.outputs import TensorType

_STRUCTURE = ("Depend", "Load", "UpdateState", "MakeTuple", "make_list", "TupleGetItem")
_LOGIC = {"and_": "And", "or_": "Or", "xor": "Xor", "add": "Or", "mul": "And"}
_COMPARISONS = {"lt": "Less", "le": "LessOrEqual", "eq": "Equal"}
_RENAMED = {"truediv": "Div", "rint": "Round", "maximum": "Max", "minimum": "Min", **_COMPARISONS}
_ANY_FLOAT = {"Select": "Where", "Sub": "Sub"}  # what an observation meets before it is float32, as the tape needs
_ONE = np.float32(1)


def trace(cell: nn.Cell, inputs: Sequence[Input], batch: int) -> tuple[Builder, list[Value], list[Value]]:
    """Return the operators of `cell` for one batch size, and its inputs and outputs."""
    arrays = [np.zeros((batch, *leaf.shape[1:]), leaf.dtype) for leaf in leaves(inputs)]
    builder, given = Builder(), [Value(f"input{i}", array.shape, array.dtype) for i, array in enumerate(arrays)]
    returned = _translate(export(cell, regroup(layout(inputs), arrays)), given, builder)
    results = returned if isinstance(returned, tuple) else (returned,)
    return builder, given, [Value(builder.add("Identity", each), each.shape, each.dtype) for each in results]


def _translate(graph: Graph, inputs: Sequence[Value], builder: Builder) -> Any:
    """Add the operators of `graph` to `builder`, and return its output: a tensor, or a tuple of them."""
    if missing := sorted({node.op for node in graph.nodes} - {*RULES, *ELEMENTWISE, *_STRUCTURE}):
        raise InputError(f"the exporter has no {', '.join(missing)}")
    values = graph.constants | dict(zip(graph.inputs, inputs, strict=True))
    values |= {name: parameter.asnumpy() for name, parameter in graph.parameters.items()}
    aliases: dict[str, str] = {}
    for node in graph.nodes:
        names = [aliases.get(name, name) for name in node.inputs]
        operands = [values[name] for name in names]
        if node.op == "Depend":
            aliases[node.output] = names[0]
        elif node.op in _STRUCTURE:
            values[node.output] = _arrange(node.op, operands)
        elif node.op in RULES:
            values[node.output] = _typed(RULES[node.op](Use(builder, node.type, node.attributes), *operands), node.type)
        else:
            result, in_place = _elementwise(builder, node, operands)
            aliases[node.output] = names[0] if in_place else node.output
            values[aliases[node.output]] = result
    return values[aliases.get(graph.output, graph.output)]


def _arrange(op: str, operands: list[Any]) -> Any:
    if op != "TupleGetItem":
        return {"Load": operands[0] if operands else None, "UpdateState": None}.get(op, tuple(operands))
    if operands[1] >= len(operands[0]):
        raise InputError("it uses the positions of a pooling, or the statistics of a normalisation")
    return operands[0][operands[1]]


def _typed(result: Any, wanted: Any) -> Any:
    """Give a rule's results the types that MindSpore inferred. Of several outputs, it may give only the first few."""
    if isinstance(wanted, TensorType):
        return Value(result, *wanted) if isinstance(result, str) else result
    return tuple(map(_typed, result if isinstance(result, tuple | list) else (result,), wanted))


def _elementwise(builder: Builder, node: Node, operands: list[Any]) -> tuple[Any, bool]:
    if node.op in _ANY_FLOAT and node.type.dtype in (np.float16, np.float64):
        return Value(builder.add(_ANY_FLOAT[node.op], *operands), *node.type), False
    result, in_place = decompose(node, operands, functools.partial(_apply, builder))
    if result.shape != node.type.shape:
        result = Value(builder.add("Expand", result, node.type.shape), *node.type)
    return result, in_place


def _apply(builder: Builder, formula: str, operands: list[Any], dtype: str) -> Value:
    shape, given = np.broadcast_shapes(*(each.shape for each in operands)), operands[-1].dtype
    if formula == "copy":
        name = builder.add("Cast", *operands, to=code_of(dtype))
    elif given.kind == "b" and formula in _LOGIC:
        name = builder.add(_LOGIC[formula], *operands)
    else:  # ONNX Runtime has few kernels for narrow types, and floors a quotient exactly only in a wide one
        wide = np.float64 if formula in ("floor_divide", "remainder") else np.int32 if given.itemsize < 4 else given
        condition = operands[: formula == "where"]
        name = _spell(
            builder, formula, [*condition, *(builder.cast(each, wide) for each in operands[len(condition) :])]
        )
        if wide != given and formula not in (*_COMPARISONS, "ne"):
            name = builder.cast(name, dtype)
    return Value(name, shape, np.dtype(dtype))


def _spell(builder: Builder, formula: str, operands: list[Any]) -> str:
    add, x = builder.add, operands[0]
    match formula:
        case "ne":
            return add("Not", add("Equal", *operands))
        case "expm1":
            return add("Sub", add("Exp", x), _ONE)
        case "log1p":
            return add("Log", add("Add", x, _ONE))
        case "trunc":
            return add("Mul", add("Sign", x), add("Floor", add("Abs", x)))
        case "floor_divide":
            return add("Floor", add("Div", *operands))
        case "remainder":
            return add("Sub", x, add("Mul", _spell(builder, "floor_divide", operands), operands[1]))
        case _ if "_" in formula:
            raise InputError("it has a gradient or a bitwise operator")
    return add(_RENAMED.get(formula, formula.capitalize()), *operands)

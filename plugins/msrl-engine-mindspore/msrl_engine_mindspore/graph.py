"""Exports a Cell, with its gradients and optimisers, as a list of operators whose shapes are known."""

import linecache
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import mindspore as ms
import numpy as np
from mindspore import ops

from msrl_cache.collector import collector_paused
from msrl_core import MsrlError
from msrl_core.engine import Input, layout, leaves, regroup
from msrl_engine_mindspore.graph_cache import CachedGraph
from msrl_engine_mindspore.outputs import TensorType
from msrl_engine_mindspore.parameters import numbered, owner, pin_all
from msrl_engine_mindspore.patches import compiler_fixes
from msrl_engine_mindspore.settings import using_mindspore

__all__ = ["Graph", "NoGraphError", "Node", "export", "write_mindir"]

# MindIR's numbers for the types of tensors.
_DTYPES = {1: "f4", 2: "u1", 3: "i1", 4: "u2", 5: "i2", 6: "i4", 7: "i8", 9: "?", 10: "f2", 11: "f8", 17: "f8"}
_assign = ops.Assign()
# Written out for each layout of inputs, since a loop that groups them would add a tenth to every compilation.
_ENTRY = """
def enclose(cell, anchor, one):
    def call({}):
        result = cell{}
        _assign(anchor, one)
        return result
    return call
"""


class NoGraphError(MsrlError):
    """A Cell cannot be exported or run as a flat list of operators. The message is a clause that gives the reason."""

    advice = "write that part with the operators and types that docs/engines.md lists"


class Node(NamedTuple):
    """One operator. `type` is that of its output: a `TensorType`, a tuple of them, or None."""

    op: str
    inputs: tuple[str, ...]
    output: str
    type: Any
    attributes: dict[str, Any]


class Graph(NamedTuple):
    """Operators in the order in which they run. Values are named; `inputs` names the leaves of the Cell's inputs.

    If it names `gradients`, it is an update. A run must then raise `NonFiniteError`, and write no Parameter, unless
    their squares are finite, and also its first output if that is one number.
    """

    nodes: list[Node]
    inputs: list[str]
    constants: dict[str, Any]
    parameters: dict[str, Any]
    output: str
    gradients: Sequence[str] = ()


class _ExportedError(Exception):
    """Carries the model out of `ms.export` before it writes a file."""


def export(cell: Any, inputs: Sequence[Input]) -> Graph:
    """Return the graph of `cell` for inputs of these shapes and types. Nothing runs, and nothing is verified.

    Raises:
        NoGraphError: The Cell cannot be exported, or has control flow, unknown shapes or an unknown type.
    """
    parameters = pin_all(cell)
    with using_mindspore(), collector_paused:
        cached = CachedGraph(None, cell, inputs, parameters)
        if not (model := cached.read()):
            with compiler_fixes() as functions:
                model = export_model(cell, inputs, parameters)
            cached.write(model, functions)
        return read_graph(model, parameters)


def export_model(cell: Any, inputs: Sequence[Input], parameters: Sequence[Any]) -> Any:
    """Return `cell` as a MindIR model without weights, which names `parameters` by position."""

    def leave(model: Any) -> None:
        raise _ExportedError(model)

    call, anchor = entry_point(cell, inputs)
    try:
        with numbered([anchor, *parameters]):
            write_mindir(call, [*map(ms.Tensor, leaves(inputs))], "unused", leave)
    except _ExportedError as exported:
        return exported.args[0]
    except Exception as error:  # the compiler raises every kind
        raise NoGraphError(f"MindSpore cannot export it ({first_line(error)})") from error


def read_graph(model: Any, parameters: Sequence[Any]) -> Graph:
    """Return the graph of a model from `export_model`, on these Parameters."""
    if model.functions:
        raise NoGraphError("it branches or loops on the value of a tensor")
    graph = _read(model, {f"p{index}": parameter for index, parameter in enumerate([None, *parameters])})
    anchors = {name for name, parameter in graph.parameters.items() if parameter is None}
    nodes = [node._replace(op="UpdateState") if anchors.intersection(node.inputs) else node for node in graph.nodes]
    held = {name: parameter for name, parameter in graph.parameters.items() if name not in anchors}
    return graph._replace(nodes=nodes, parameters=held, constants=graph.constants | dict.fromkeys(anchors))


def entry_point(cell: Any, inputs: Sequence[Input]) -> tuple[Callable[..., Any], Any]:
    """Return `cell` as a function of the leaves of `inputs`, and its anchor.

    The function is new each time, since a Cell's own graph is cached and ignores later changes to the Cell.

    When the last effect in a function is a read of a Parameter whose result is not used, the compiler can discard the
    chain that orders effects, and with it an optimiser's whole step, without a word. So the function ends with a write
    to a Parameter of its own, the anchor, which holds the chain in place.
    """
    anchor = ms.Parameter(ms.Tensor(np.zeros(1, np.float32)), name="anchor", requires_grad=False)
    names = [f"x{index}" for index in range(len(leaves(inputs)))]
    source = _ENTRY.format(", ".join(names), str(regroup(layout(inputs), names)).replace("'", ""))
    file = f"<entry point {zlib.crc32(source.encode()):08x}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file  # where the compiler reads it
    made: dict[str, Any] = {}
    exec(compile(source, file, "exec"), globals(), made)  # noqa: S102 (the text holds nothing but those names)
    return made["enclose"](cell, anchor, ms.Tensor(np.ones(1, np.float32))), anchor


def describe(cell: Any) -> str:
    """Return the name of a Cell or of its method, for a message."""
    name = type(owner(cell)).__name__
    return name if cell is owner(cell) else f"{name}.{cell.__name__}"


def signature(cell: Any, inputs: Sequence[Input]) -> str:
    """Return a name for one binding of a Cell, which is the same in every process."""
    shapes = layout(inputs), [leaf.shape for leaf in leaves(inputs)]
    return f"{describe(cell)}-{zlib.crc32(repr(shapes).encode()):08x}"


def first_line(error: Exception) -> str:
    """Return the gist of one of MindSpore's long messages."""
    return next((line for line in map(str.strip, str(error).splitlines()) if line and line[0] != "-"), repr(error))


def write_mindir(call: Any, tensors: Sequence[Any], path: str, edit: Callable[[Any], Any]) -> None:
    """Export to `path` the model that `edit` returns for MindSpore's."""
    level = ms.get_context("jit_syntax_level")
    try:
        ms.export(call, *tensors, file_name=path, file_format="MINDIR", custom_func=edit)
    finally:
        ms.set_context(jit_syntax_level=level)  # `ms.export` restores it only when it reaches its end


def _read(model: Any, by_name: dict[str, Any]) -> Graph:
    primitives = {
        f"REF::{primitive.name}": (primitive.op_type, {item.name: _value(item) for item in primitive.attribute})
        for primitive in model.primitives
    }
    nodes, constants, parameters = [], {}, {}
    for proto in model.graph.node:
        if proto.op_type == "Constant":
            constants[proto.output[0]] = _value(proto.attribute[0])
        else:
            op, attributes = primitives.get(proto.op_type, (proto.op_type, {}))
            output_type = next((_type(item) for item in proto.attribute if item.name == "shape"), None)
            scope = {"scope": proto.domain}  # such as Gradients/Default/Grad_Gather/UnsortedSegmentSum-op0
            nodes.append(Node(op, tuple(proto.input), proto.output[0], output_type, attributes | scope))
    for proto in model.graph.parameter:
        name = proto.name.partition(":")[2]
        if name not in by_name:
            raise NoGraphError(f"its Parameter {name!r} is not an attribute of the Cell or of a Cell inside it")
        parameters[proto.name] = by_name[name]
    inputs = [proto.name for proto in model.graph.input]
    return Graph(_loads_first(nodes), inputs, constants, parameters, model.graph.output[0].name)


def _loads_first(nodes: list[Node]) -> list[Node]:
    """Move each `Load` up to the state that it reads. In the file it can follow a write that it must not see."""
    position: dict[str, float] = {}
    for index, node in enumerate(nodes):
        ready = max((position.get(name, -1) for name in node.inputs), default=-1)
        position[node.output] = ready + 0.25 if node.op == "Load" else index
    return sorted(nodes, key=lambda node: position[node.output])


def _tensor_type(tensor: Any) -> TensorType:
    if tensor.data_type not in _DTYPES:
        raise NoGraphError(f"it has a tensor of type {tensor.DataType.Name(tensor.data_type).lower()}")
    if any(size < 0 for size in tensor.dims):
        raise NoGraphError("the shape of a tensor depends on values")
    return TensorType(tuple(tensor.dims), np.dtype(_DTYPES[tensor.data_type]))


def _type(attribute: Any) -> Any:
    if attribute.type in (attribute.TUPLE, attribute.LIST):
        return tuple(_type(item) for item in attribute.values)
    return _tensor_type(attribute.tensors[0]) if attribute.tensors else None


def _value(attribute: Any) -> Any:
    """Return a constant as an array, a number, a string, a tuple of those, or None."""
    if attribute.type in (attribute.TUPLE, attribute.LIST):
        return tuple(_value(item) for item in attribute.values)
    if attribute.tensors:
        tensor = attribute.tensors[0]
        if attribute.ref_attr_name.startswith("type") or not tensor.HasField("raw_data"):
            return None  # a type, which the node's own type repeats
        shape, dtype = _tensor_type(tensor)
        return np.frombuffer(tensor.raw_data, dtype).reshape(shape)
    for field, value in attribute.ListFields():
        if field.name in ("i", "f", "d", "s", "ints", "floats", "doubles", "strings"):
            scalar = value if len(field.name) == 1 else value[0]
            if isinstance(scalar, bytes):
                return scalar.decode(errors="replace")
            return bool(scalar) if attribute.type == attribute.BOOL else scalar
    return None

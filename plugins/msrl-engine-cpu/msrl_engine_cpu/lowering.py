"""Turns an exported graph into a tape."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from msrl_core.arrays import Array
from msrl_core.engine import Bound
from msrl_engine_cpu.checks import require_finite
from msrl_engine_cpu.loops import build_loop
from msrl_engine_cpu.memory import build
from msrl_engine_cpu.operators.rules import RULES, Use
from msrl_engine_cpu.program import Program, UnsupportedError
from msrl_engine_cpu.view import StridedView
from msrl_engine_mindspore.graph import Graph, Node, NoGraphError
from msrl_engine_mindspore.loops import Passes
from msrl_engine_mindspore.outputs import TensorType, make_outputs
from msrl_engine_mindspore.parameters import memory

_TUPLES = ("MakeTuple", "make_list")
_MISFITS = (TypeError, ValueError, AttributeError, LookupError)  # MindSpore's operators take many forms of argument
_Results = list[tuple[Array, StridedView]]


def lower(graph: Graph, inputs: Sequence[Array], into: Sequence[Array | None]) -> Bound:
    """Return the tape that runs `graph` on these arrays.

    Raises:
        NoGraphError: The graph has an operator, or a use of one, that the tape does not cover.
    """
    if missing := sorted({node.op for node in graph.nodes} - RULES.keys() - {"Depend", *_TUPLES}):
        raise NoGraphError(f"the tape has no {', '.join(missing)}")
    try:
        program, outputs, results, written = _record(graph, inputs, into)
        return Bound(build(program, written + results), outputs)
    except UnsupportedError as error:
        raise NoGraphError(f"the tape cannot handle {error}") from error


def lower_loop(graph: Graph, inputs: Sequence[Array], into: Sequence[Array]) -> Passes | None:
    """Return the tapes that run `graph` on each step of these sequences, unless it writes Parameters."""
    program, _, results, written = _record(graph, *([each[0, ...] for each in group] for group in (inputs, into)))
    return None if written else build_loop(program, results, [*inputs, *into])


def _record(
    graph: Graph, inputs: Sequence[Array], into: Sequence[Array | None]
) -> tuple[Program, tuple[Array, ...], _Results, _Results]:
    """Return the program, its output arrays, what goes into those, and what goes into Parameters."""
    program = Program()
    homes = {name: memory(parameter) for name, parameter in graph.parameters.items()}
    values = _Values(program, graph.constants, homes | dict(zip(graph.inputs, inputs, strict=True)))
    for node in graph.nodes:
        try:
            values.evaluate(node)
        except _MISFITS as error:
            raise UnsupportedError(f"this use of {node.op} ({error})") from error
    returned = values[graph.output]
    outputs = make_outputs(_types(returned), into)
    results = list(zip(outputs, (returned,) if outputs.single else returned, strict=True))
    for name in graph.gradients:
        require_finite(values[name], squared=True)
    if graph.gradients and (loss := results[0][1]).size == 1 and loss.dtype == "float32":
        require_finite(loss, squared=False)
    return program, outputs, results, [(homes[name], values[name]) for name in homes if name in values.written]


class _Values:
    """What each name of the graph stands for now. A write changes no memory: it gives a name a new value."""

    def __init__(self, program: Program, constants: dict[str, Any], arrays: dict[str, Array]) -> None:
        self.written: set[str] = set()
        self._program, self._constants, self._arrays = program, constants, arrays
        self._values: dict[str, Any] = {}
        self._aliases: dict[str, str] = {}
        self._tuples: dict[str, list[str]] = {}

    def __getitem__(self, name: str) -> Any:
        name = self._aliases.get(name, name)
        if name in self._tuples:  # its items may have been written since it was made
            return tuple(self[item] for item in self._tuples[name])
        if name not in self._values:
            array = self._arrays.get(name)
            self._values[name] = (
                self._constant(self._constants[name]) if array is None else self._program.external(array)
            )
        return self._values[name]

    def evaluate(self, node: Node) -> None:
        names = [self._aliases.get(name, name) for name in node.inputs]
        if node.op == "Depend":
            self._aliases[node.output] = names[0]
            return
        if node.op in _TUPLES:
            self._tuples[node.output] = names
            return
        use = Use(self._program, node.type, node.attributes, {})
        result = RULES[node.op](use, *(self[name] for name in names))
        for position, value in use.written.items():
            self._values[names[position]] = _conform(value, _types(self[names[position]]))
            self.written.add(names[position])
        if use.written and isinstance(node.type, TensorType):
            self._aliases[node.output] = names[min(use.written)]
        else:
            self._values[node.output] = _conform(result, node.type)

    def _constant(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(self._constant(item) for item in value)
        return self._program.constant(value, value.dtype.name) if isinstance(value, np.ndarray) else value


def _types(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(_types(item) for item in value)
    return TensorType(value.shape, np.dtype(value.dtype)) if isinstance(value, StridedView) else None


def _conform(value: Any, wanted: Any) -> Any:
    """Give a rule's result the type and shape that MindSpore inferred, so that no rule has to."""
    if isinstance(wanted, TensorType) and isinstance(value, StridedView):
        if 0 in wanted.shape:
            raise UnsupportedError("empty tensors")
        value = value.to(wanted.dtype.name)
        if value.shape == wanted.shape:
            return value
        return value.reshape(*wanted.shape) if value.size == np.prod(wanted.shape) else value.broadcast(wanted.shape)
    if isinstance(value, tuple) and isinstance(wanted, tuple) and len(value) == len(wanted):
        return tuple(_conform(item, item_type) for item, item_type in zip(value, wanted, strict=True))
    return value

"""Decomposes an elementwise operator into the tape's primitive formulas, for an exporter that has only those."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msrl_engine_cpu.operators.rules import ELEMENTWISE, RULES, Use
from msrl_engine_cpu.program import Program
from msrl_engine_cpu.view import StridedView
from msrl_engine_mindspore.graph import Node

__all__ = ["ELEMENTWISE", "decompose"]


def decompose(node: Node, operands: Sequence[Any], apply: Callable[[str, list[Any], str], Any]) -> tuple[Any, bool]:
    """Return the result of an operator in `ELEMENTWISE`, and whether that also replaces its first operand.

    Args:
        operands: Its inputs. A tensor is anything with a `shape` and a `dtype`.
        apply: Returns the tensor that a formula makes of its operands, in the named type. It is also given constants,
            as arrays with no axes.
    """
    program, tensors = Program(), {}

    def stand_in(operand: Any) -> Any:
        if isinstance(operand, np.ndarray) and not operand.shape:
            return program.constant(operand, operand.dtype.name)
        if hasattr(operand, "dtype"):
            view = program.empty((), operand.dtype.name)
            tensors[view.buffer] = operand
            return view
        return tuple(map(stand_in, operand)) if isinstance(operand, tuple) else operand

    def value(view: StridedView) -> Any:
        return tensors[view.buffer] if view.number is None else np.array(view.number, view.dtype)

    use = Use(program, node.type, node.attributes, {})
    result = RULES[node.op](use, *map(stand_in, operands))
    result = use.tensor(use.written.get(0, result))
    for step in program.steps:
        tensors[step.outputs[0].buffer] = apply(step.option, [*map(value, step.inputs)], step.outputs[0].dtype)
    return value(result), bool(use.written)

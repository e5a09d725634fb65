"""Collects the nodes and the constants of an ONNX graph."""

from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np
from onnx import helper

from msrl_core.arrays import Array, Shape

OPSET = 17


@attrs.frozen
class Value:
    """A tensor that the graph computes or is given."""

    name: str
    shape: Shape
    dtype: np.dtype[Any]


def code_of(dtype: Any) -> int:
    """Return ONNX's number for a type."""
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Builder:
    """Nodes in the order in which they run. Each use of a constant has a name of its own, so that two traces align."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: dict[str, Array] = {}
        self._count = 0

    def add(self, op: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return the name of its output. An input is a Value, a name, an array or integers."""
        return self.add_many(op, 1, *inputs, **attributes)[0]

    def add_many(self, op: str, count: int, *inputs: Any, **attributes: Any) -> list[str]:
        """Add a node with `count` outputs."""
        outputs = [self._new_name() for _ in range(count)]
        self.nodes.append(helper.make_node(op, [*map(self._name_of, inputs)], outputs, **attributes))
        return outputs

    def cast(self, value: Any, dtype: Any) -> Any:
        """Convert a tensor. One that is only a name has an unknown type, so it is converted in any case."""
        if isinstance(value, Value | str):
            same = isinstance(value, Value) and value.dtype == dtype
            return value if same else self.add("Cast", value, to=code_of(dtype))
        return np.asarray(value).astype(dtype)

    def needed(self, names: Iterable[str]) -> list[Any]:
        """Return the nodes that the named values depend on, in order."""
        wanted, nodes = set(names), []
        for node in reversed(self.nodes):
            if wanted.intersection(node.output):
                wanted.update(node.input)
                nodes.append(node)
        return nodes[::-1]

    def _name_of(self, item: Any) -> str:
        if isinstance(item, Value | str):
            return item.name if isinstance(item, Value) else item
        name = self._new_name()
        self.constants[name] = np.asarray(item, None if isinstance(item, np.ndarray | np.generic) else np.int64)
        return name

    def _new_name(self) -> str:
        self._count += 1
        return f"value{self._count}"

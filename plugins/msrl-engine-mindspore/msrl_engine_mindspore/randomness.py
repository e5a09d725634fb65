"""Makes dropout and random operators draw from a NumPy generator, which a run can seed and save.

MindSpore keeps their generators inside its kernels. Here each is arithmetic on uniform or normal noise: in a graph that
noise is a further input, and in eager MindSpore it is drawn at the call.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import mindspore as ms
import numpy as np
from mindspore import ops

from msrl_core.arrays import Array, Shape
from msrl_engine_mindspore.graph import Graph, Node
from msrl_engine_mindspore.outputs import TensorType
from msrl_engine_mindspore.patches import Patch
from msrl_engine_mindspore.substitutes import multinomial
from msrl_engine_mindspore.uniform import fill_uniform


class Noise(NamedTuple):
    """What one random operator draws. `kind` is `random`, for uniform numbers, or `standard_normal`."""

    kind: str
    shape: Shape

    def draw(self, generator: np.random.Generator, out: Array | None = None) -> Array:
        """Return a sample, in `out` if that is given."""
        out = np.empty(self.shape, np.float32) if out is None else out
        return (
            fill_uniform(generator, out)
            if self.kind == "random"
            else generator.standard_normal(self.shape, np.float32, out)
        )


Source = Callable[[Noise], Array]


class _Rewriter:
    """Builds a graph in which each random operator is arithmetic on noise, as in `drawing_from`."""

    def __init__(self, graph: Graph) -> None:
        self.nodes, self.constants, self.noise = list[Node](), dict(graph.constants), dict[str, Noise]()

    def rewrite(self, node: Node) -> None:
        inputs, result = node.inputs, node.type
        match node.op:
            case "StandardNormal" | "UniformReal":
                kind = "random" if node.op == "UniformReal" else "standard_normal"
                self.noise[node.output] = Noise(kind, result.shape)
                return
            case "Dropout" if inputs[1] in self.constants:
                self._dropout(node, result[0].shape, self.constants[inputs[1]], scaled_mask=True)
            case "Dropout2D" | "Dropout3D":
                shape = result[0].shape[:2] + (1,) * (len(result[0].shape) - 2)
                self._dropout(node, shape, node.attributes["keep_prob"], scaled_mask=False)
            case "DropoutGrad":
                self._add("Mul", inputs[:2], result)
            case "Bernoulli":
                self._add("Less", (self._uniform(result.shape), inputs[1]), result)
            case "UniformInt":
                span = self._add("Sub", (inputs[2], inputs[1]), result)
                scaled = self._add("Mul", (self._uniform(result.shape), span), _real(result.shape))
                last = self._add("Sub", (span, 1), result)
                self._add("Add", (inputs[1], self._add("Minimum", (scaled, last), result)), result)
            case _:
                self.nodes.append(node)
        self.nodes[-1] = self.nodes[-1]._replace(output=node.output)

    def _dropout(self, node: Node, shape: Shape, keep: float, *, scaled_mask: bool) -> None:
        kept = self._add("Less", (self._uniform(shape), keep), node.type[0]._replace(dtype=np.dtype(bool)))
        mask = self._add("Select", (kept, 1 / keep if keep else 0.0, 0.0), node.type[0])
        result = self._add("Mul", (node.inputs[0], mask), node.type[0])
        self._add("MakeTuple", (result, mask if scaled_mask else kept), None)

    def _uniform(self, shape: Shape) -> str:
        name = f"noise:{len(self.noise)}"
        self.noise[name] = Noise("random", shape)
        return name

    def _add(self, op: str, inputs: Sequence[Any], result: Any) -> str:
        output = f"random:{len(self.nodes)}"
        names = [item if isinstance(item, str) else f"{output}:{index}" for index, item in enumerate(inputs)]
        self.constants.update((name, item) for name, item in zip(names, inputs, strict=True) if name is not item)
        self.nodes.append(Node(op, tuple(names), output, result, {}))
        return output


def _real(shape: Shape) -> TensorType:
    return TensorType(shape, np.dtype(np.float32))


def with_noise_inputs(graph: Graph) -> tuple[Graph, list[Noise]]:
    """Return `graph` without its random operators, and the noise that it takes after its own inputs."""
    new = _Rewriter(graph)
    for node in graph.nodes:
        new.rewrite(node)
    inputs = [*graph.inputs, *new.noise]
    return graph._replace(nodes=new.nodes, inputs=inputs, constants=new.constants), list(new.noise.values())


def drawing_from(source: Source) -> list[Patch]:
    """Return the patches with which eager MindSpore's random operators take their noise from `source`."""

    def draw(kind: str, shape: Any) -> Any:
        return ms.Tensor(np.asarray(source(Noise(kind, tuple(map(int, shape))))))

    uniform = functools.partial(draw, "random")

    def dropout(self: Any, x: Any) -> tuple[Any, Any]:
        mask = (uniform(x.shape) < self.keep_prob).astype(x.dtype) * (1 / self.keep_prob)
        return x * mask, mask

    def channel_dropout(self: Any, x: Any) -> tuple[Any, Any]:
        kept = ops.broadcast_to(uniform(x.shape[:2] + (1,) * (x.ndim - 2)) < self.keep_prob, x.shape)
        return x * kept.astype(x.dtype) * (1 / self.keep_prob if self.keep_prob else 0), kept

    def integers(self: Any, shape: Any, low: Any, high: Any) -> Any:
        return low + ops.minimum(ops.floor(uniform(shape) * (high - low)).astype(low.dtype), high - low - 1)

    calls: dict[type, Any] = {
        ops.StandardNormal: lambda self, shape: draw("standard_normal", shape),
        ops.UniformReal: lambda self, shape: uniform(shape),
        ops.UniformInt: integers,
        ops.Bernoulli: lambda self, x, chance: (uniform(x.shape) < chance).astype(x.dtype),
        ops.Multinomial: lambda self, weights, count: multinomial(weights, count).astype(self.dtype),
        ops.Dropout: dropout,
        ops.Dropout2D: channel_dropout,
        ops.Dropout3D: channel_dropout,
    }
    return [(operator, "__call__", call) for operator, call in calls.items()]

"""Makes dropout and random operators draw from a NumPy generator, which a run can seed and save.

MindSpore keeps their generators inside its kernels. Here each is arithmetic on uniform or normal noise: in a graph that
noise is a further input, and in eager MindSpore it is drawn at the call.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import mindspore as ms
import numpy as np
from mindspore import ops

from msrl_core.arrays import Array, Shape
from msrl_engine_mindspore.graph import Graph, Node
from msrl_engine_mindspore.outputs import TensorType
from msrl_engine_mindspore.patches import Patch


class Noise(NamedTuple):
    """What one random operator draws. `kind` is the method of a NumPy generator."""

    kind: str
    shape: Shape

    def draw(self, generator: np.random.Generator, out: Array | None = None) -> Array:
        """Return a sample, in `out` if that is given."""
        return getattr(generator, self.kind)(self.shape, np.float32, out)


Source = Callable[[Noise], Array]
_KINDS = {"StandardNormal": "standard_normal", "UniformReal": "random"}


def with_noise_inputs(graph: Graph) -> tuple[Graph, list[Noise]]:
    """Return `graph` without its random operators, and the noise that it takes after its own inputs."""
    nodes, constants, noise = list[Node](), dict(graph.constants), dict[str, Noise]()

    def add(op: str, inputs: tuple[Any, ...], output: str, result: Any) -> str:
        numbers = {f"{output}:{index}": item for index, item in enumerate(inputs) if not isinstance(item, str)}
        constants.update(numbers)
        names = (item if isinstance(item, str) else f"{output}:{index}" for index, item in enumerate(inputs))
        nodes.append(Node(op, tuple(names), output, result, {}))
        return output

    for node in graph.nodes:
        name = node.output
        if node.op in _KINDS:
            noise[name] = Noise(_KINDS[node.op], node.type.shape)
        elif node.op == "Dropout" and node.inputs[1] in constants:
            result, keep = node.type[0], constants[node.inputs[1]]
            noise[f"{name}:noise"] = Noise("random", result.shape)
            kept = add("Less", (f"{name}:noise", keep), f"{name}:kept", TensorType(result.shape, np.dtype(bool)))
            mask = add("Select", (kept, 1 / keep, 0.0), f"{name}:mask", result)
            add("MakeTuple", (add("Mul", (node.inputs[0], mask), f"{name}:result", result), mask), name, None)
        elif node.op == "DropoutGrad":
            add("Mul", node.inputs[:2], name, node.type)
        else:
            nodes.append(node)
    return graph._replace(nodes=nodes, inputs=[*graph.inputs, *noise], constants=constants), list(noise.values())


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

    def multinomial(self: Any, weights: Any, count: int) -> Any:
        totals = weights.asnumpy().cumsum(-1)[..., None, :]
        points = uniform((*weights.shape[:-1], count, 1)).asnumpy() * totals[..., -1:]
        return ms.Tensor((totals[..., :-1] <= points).sum(-1), self.dtype)

    calls: dict[type, Any] = {
        ops.StandardNormal: lambda self, shape: draw("standard_normal", shape),
        ops.UniformReal: lambda self, shape: uniform(shape),
        ops.UniformInt: integers,
        ops.Bernoulli: lambda self, x, chance: (uniform(x.shape) < chance).astype(x.dtype),
        ops.Multinomial: multinomial,
        ops.Dropout: dropout,
        ops.Dropout2D: channel_dropout,
        ops.Dropout3D: channel_dropout,
    }
    return [(operator, "__call__", call) for operator, call in calls.items()]

"""Stops an update whose loss or gradients are not finite, before it changes a Parameter."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msrl_core import TrainingError
from msrl_core.arrays import Array
from msrl_engine_mindspore.graph import Graph
from msrl_engine_mindspore.parameters import on_cpu, read_all, write_all
from msrl_engine_mindspore.reference import Reference

__all__ = ["NonFiniteError"]

OPTIMIZERS = {
    "Adam": 9,
    "AdamWeightDecay": 8,
    "ApplyRMSProp": 4,
    "ApplyCenteredRMSProp": 4,
    "ApplyMomentum": 3,
    "SGD": 1,
}
"""The operators of optimisers, each with the position of the gradient among its inputs."""


class NonFiniteError(TrainingError):
    """An update was not made, because its loss or a gradient is NaN or infinite."""


def guarded_graph(graph: Graph) -> Graph:
    """Return `graph` with the gradients that its optimisers take named in `gradients`.

    Of an optimiser that is written with `ops.assign`, it names what that gives to each weight.
    """
    gradients = [node.inputs[OPTIMIZERS[node.op]] for node in graph.nodes if node.op in OPTIMIZERS]
    if not gradients and any(node.attributes.get("scope", "").startswith("Gradients") for node in graph.nodes):
        trained = {name for name, each in graph.parameters.items() if each.requires_grad and each.ndim}
        gradients = [node.inputs[1] for node in graph.nodes if node.op[:6] == "Assign" and node.inputs[0] in trained]
    return graph._replace(gradients=gradients)


def guarded_function(function: Callable[[Sequence[Array]], Any], reference: Reference) -> Callable[..., Any]:
    """Return `function`, made to undo a step of the Cell's optimisers that is not finite, and to raise.

    MindSpore's kernels cannot be stopped before they write, so this copies the Parameters at each call.
    """
    weights = set(map(id, reference.watch.trained_weights()))
    states = zip(reference.parameters, reference.accepted_trial().parameters, reference.probe().written, strict=True)
    written = [parameter for parameter, before, after in states if not np.array_equal(before, after)]
    if not (on_cpu() and weights.intersection(map(id, written))):
        return function

    def call(arrays: Sequence[Array]) -> Any:
        before = read_all(reference.parameters)
        results = function(arrays)
        loss = results[0] if isinstance(results, tuple) else results
        pairs = zip(before, read_all(reference.parameters), strict=True)
        spoiled = any(not np.isfinite(new).all() and np.isfinite(old).all() for old, new in pairs)
        if spoiled or (loss.size == 1 and not np.isfinite(loss)):
            write_all(reference.parameters, before)
            raise NonFiniteError
        return results

    return call

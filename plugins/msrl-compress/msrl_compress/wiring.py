"""Finds how a Cell's layers feed each other, from its graph."""

from collections import defaultdict
from collections.abc import Sequence

from mindspore import nn

from msrl_compress.layers import is_resizable, layers_in, weight_names
from msrl_compress.probing import sample
from msrl_core import InputError
from msrl_core.engine import Input
from msrl_engine_mindspore.graph import Node, NoGraphError, export

# Operators that treat each unit alone, and work for any number of units.
_UNITWISE = {
    *("ReLU", "ReLU6", "LeakyReLU", "LeakyReLUExt", "Elu", "EluExt", "SeLU", "GeLU", "GeluExt", "SiLU", "Mish"),
    *("Tanh", "Sigmoid", "Softplus", "HSwish", "HSigmoid", "MaxPool", "AvgPool", "Flatten", "Depend"),
}


class Wiring:
    """The layers that a Cell uses, and which reads which."""

    def __init__(self, cell: nn.Cell, inputs: Sequence[Input]) -> None:
        try:
            self._graph = graph = export(cell, sample(inputs, 2))
        except NoGraphError as error:
            raise InputError(f"The layers of {type(cell).__name__} cannot be traced, because {error}.") from None
        self._readers: dict[str, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            for name in node.inputs if node.op != "UpdateState" else ():
                self._readers[name].append(node)
        owners = {id(getattr(layer, name)): layer for layer in layers_in(cell) for name in weight_names(layer)}
        weights = {name: owners[id(value)] for name, value in graph.parameters.items() if id(value) in owners}
        weights |= {n.output: weights[n.inputs[0]] for n in graph.nodes if n.op == "Load" and n.inputs[0] in weights}
        self._uses: dict[nn.Cell, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            for name in node.inputs if node.op not in ("Load", "UpdateState", "MakeTuple") else ():
                if name in weights:
                    self._uses[weights[name]].append(node)

    def links(self) -> list[tuple[nn.Cell, nn.Cell]]:
        """Return each layer whose units can be removed, with the one layer that reads them."""
        once = {uses[0].output: layer for layer, uses in self._uses.items() if len(uses) == 1 and is_resizable(layer)}
        links = []
        for value, layer in once.items():
            if layer.has_bias:
                value = self._readers[value][0].output
            while len(readers := self._readers[value]) == 1 and self._is_unitwise(readers[0]):
                value = readers[0].output
            if len(readers) == 1 and readers[0].output in once:
                links.append((layer, once[readers[0].output]))
        return links

    def last_layers(self) -> list[nn.Cell]:
        """Return the dense layers whose results reach no other layer."""
        feeding: set[str] = set()
        products = {node.output for uses in self._uses.values() for node in uses}
        for node in reversed(self._graph.nodes):
            if node.op not in ("Load", "UpdateState") and (node.output in products or node.output in feeding):
                feeding.update(node.inputs)
        return [
            layer for layer, uses in self._uses.items() if isinstance(layer, nn.Dense) and uses[0].output not in feeding
        ]

    def _is_unitwise(self, node: Node) -> bool:
        if node.op != "Reshape":
            return node.op in _UNITWISE
        shape = tuple(self._graph.constants.get(node.inputs[1], ()))  # only `(batch, -1)` fits any number of channels
        return len(shape) == 2 and shape[1] == -1

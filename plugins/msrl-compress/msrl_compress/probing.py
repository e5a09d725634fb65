"""Looks inside a Cell: what goes into each of its layers, and how they feed each other."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from mindspore import Tensor, nn

from msrl_compress.layers import cells_in, is_resizable, layers_in, weight_names
from msrl_compress.visits import chunks, joined
from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.engine import Input, layout, leaves, regroup
from msrl_engine_mindspore.graph import Node, NoGraphError, export

# Operators that treat each unit alone, and work for any number of units.
_UNITWISE = {
    *("ReLU", "ReLU6", "LeakyReLU", "LeakyReLUExt", "Elu", "EluExt", "SeLU", "GeLU", "GeluExt", "SiLU", "Mish"),
    *("Tanh", "Sigmoid", "Softplus", "HSwish", "HSigmoid", "MaxPool", "AvgPool", "Flatten", "Depend"),
}


def watch(
    root: nn.Cell, inputs: Sequence[Input], cells: Iterable[nn.Cell], note: Callable[[nn.Cell, Any, Any], None]
) -> None:
    """Run `root` eagerly on all of `inputs`, and call `note(cell, arguments, result)` whenever one of `cells` runs."""
    with contextlib.ExitStack() as stack:
        for cell in cells:
            stack.callback(cell.register_forward_hook(note).remove)
        for chunk in chunks(leaves(inputs), 1024):
            root(*regroup(layout(inputs), [Tensor(array) for array in chunk]))


def calls_of(root: nn.Cell, inputs: Sequence[Input], cells: Sequence[nn.Cell]) -> dict[nn.Cell, tuple[Any, ...]]:
    """Return the arguments and then the result of each of `cells`, as arrays, if it is called at all."""
    calls: dict[nn.Cell, list[Any]] = {}
    watch(root, inputs, cells, lambda cell, given, result: calls.setdefault(cell, []).append(_arrays((*given, result))))
    return {cell: joined(seen) for cell, seen in calls.items()}


def arguments_of(root: nn.Cell, inputs: Sequence[Input], cells: Sequence[nn.Cell]) -> dict[nn.Cell, tuple[Any, ...]]:
    """Return the arguments that each of `cells` is called with, as arrays, if it is called at all."""
    return {cell: call[:-1] for cell, call in calls_of(root, inputs, cells).items()}


def sample(inputs: Sequence[Input], count: int) -> tuple[Any, ...]:
    """Return at most `count` rows of the inputs, evenly spread."""
    arrays = leaves(inputs)
    rows = np.linspace(0, len(arrays[0]) - 1, min(count, len(arrays[0]))).astype(int)
    return regroup(layout(inputs), [array[rows] for array in arrays])


def rows_for(layer: nn.Cell, seen: Array, count: int) -> Array:
    """Return at most `count` of the vectors that a layer multiplies by its weight: for a convolution, windows."""
    generator = np.random.default_rng(0)
    if not isinstance(layer, nn.Conv2d):
        return generator.permutation(seen.reshape(-1, seen.shape[-1]))[:count]
    reach = [(size - 1) * gap + 1 for size, gap in zip(layer.kernel_size, layer.dilation[-2:], strict=True)]
    if layer.pad_mode != "valid":
        seen = np.pad(seen, [(0, 0), (0, 0), *((size // 2, size // 2) for size in reach)])
    windows = np.lib.stride_tricks.sliding_window_view(seen, reach, (2, 3))  # type: ignore[call-overload]
    windows = windows[:, :, :: layer.stride[-2], :: layer.stride[-1], :: layer.dilation[-2], :: layer.dilation[-1]]
    image, row, column = (generator.integers(windows.shape[axis], size=count) for axis in (0, 2, 3))
    return windows[image, :, row, column].reshape(count, -1)


def foldable_norms(root: nn.Cell, inputs: Sequence[Input]) -> list[tuple[nn.Cell, nn.Cell]]:
    """Return each batch normalisation of vectors with the dense layer after it, if neither is used elsewhere."""
    pairs = [
        (norm, layer)
        for cell in cells_in(root).values()
        if isinstance(cell, nn.SequentialCell)
        for norm, layer in itertools.pairwise(cell)
        if isinstance(norm, nn.BatchNorm1d) and not norm.use_batch_statistics and is_resizable(layer)
    ]
    ranks: dict[nn.Cell, list[int]] = defaultdict(list)
    watch(root, sample(inputs, 2), set().union(*pairs), lambda cell, given, _: ranks[cell].append(given[0].ndim))
    return [(norm, layer) for norm, layer in pairs if ranks[norm] == ranks[layer] == [2]]


class Wiring:
    """The layers that a Cell uses, and which reads which, from its graph."""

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


def _arrays(value: Any) -> Any:
    return tuple(map(_arrays, value)) if isinstance(value, tuple) else None if value is None else value.asnumpy().copy()

"""Puts each layer in training or inference mode, by what the bound step does with its weights."""

import contextlib
import types
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from mindspore import nn
from mindspore.nn.layer.normalization import _BatchNorm

from msrl_core.arrays import is_cell
from msrl_state import walk

__all__ = ["depends_on_mode"]

Modes = Sequence[tuple[Any, bool]]
"""Cells, each with whether it is to be in training mode."""


def depends_on_mode(layers: Iterable[Any]) -> bool:
    """Return whether any of these Cells reads its `training` flag, as Dropout and BatchNorm do."""
    return any(map(_reads_flag, {type(layer) for layer in layers}))


def choose_modes(root: Any, layers: Sequence[Any], trained: Iterable[Any]) -> Modes:
    """Return the mode of each of `layers`, in a step of `root` that differentiates the Parameters `trained`.

    A network is in training mode if it holds one of those, and a layer without weights follows the Cell that holds it.
    So a target network, or a critic during the actor's update, is in inference mode. A step that trains nothing is
    too, unless `root` itself has been set to training mode: then all stays as it was set.
    """
    wanted = set(map(id, trained))
    if not wanted:
        return [] if root.training else [(layer, False) for layer in layers]
    modes: dict[int, tuple[Any, bool]] = {}
    # A BatchNorm's statistics, or its fixed scale and shift, do not make what holds it a frozen network.
    normalisers = (layer for layer in layers if isinstance(layer, _BatchNorm))
    statistics = {id(each) for layer in normalisers for each in layer.get_parameters() if not each.requires_grad}

    def assign(layer: Any, inherited: bool) -> None:
        inner = _children(layer)
        weights = set(map(id, layer.get_parameters())) - statistics
        training = bool(weights & wanted) or (inherited and not (weights and (inner or isinstance(layer, _BatchNorm))))
        if id(layer) not in modes or training > modes[id(layer)][1]:  # one Dropout may serve two networks
            modes[id(layer)] = layer, training
            for child in inner:
                assign(child, training)

    assign(root, True)
    for layer in layers:  # those that it reaches through a global
        if id(layer) not in modes:
            assign(layer, True)
    return list(modes.values())


@contextlib.contextmanager
def in_modes(modes: Modes) -> Iterator[None]:
    """Set the `training` flags for the block."""
    flipped: list[Any] = [vars(layer) for layer, training in modes if layer.training != training]
    for attributes in flipped:
        attributes["training"] = not attributes["training"]
    try:
        yield
    finally:
        for attributes in flipped:
            attributes["training"] = not attributes["training"]


def _children(layer: Any) -> list[Any]:
    found = walk.walk(layer, lambda each: each.parent.value is layer or walk.is_container(each.parent.value))  # type: ignore[union-attr]
    return [each.value for each in found if each.parent and is_cell(each.value)]


def _reads_flag(cls: type) -> bool:
    methods = (member for base in cls.__mro__ if base not in nn.Cell.__mro__ for member in vars(base).values())
    return any("training" in method.__code__.co_names for method in methods if isinstance(method, types.FunctionType))

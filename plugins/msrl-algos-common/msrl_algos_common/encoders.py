"""Encoders join the prepared leaves of an observation into one vector of `size` features."""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from mindspore import Tensor, nn, ops

from msrl_algos_common.components import as_table
from msrl_algos_common.layers import Layers, call_each
from msrl_algos_common.observations import Preprocess
from msrl_algos_common.pictures import LARGE_PICTURE
from msrl_core import InputError
from msrl_core.arrays import Shape
from msrl_core.config.component import build_component, component_class
from msrl_core.environment import BaseSpace, Space

__all__ = ["Encoder"]

# Channels, kernel and stride. The first is the network of Mnih et al. 2015.
_NATURE = ((32, 8, 4), (64, 4, 2), (64, 3, 1)), 512
_SMALL = ((16, 3, 1), (32, 3, 2)), 128


Builder = Callable[[Shape], tuple[nn.Cell, int]]
"""Returns the Cell that reads a leaf of this shape, and how many features it gives."""


class Encoder(nn.Cell):
    """Passes each picture `[B, channels, height, width]` through a convolutional network, and vectors as they are.

    A subclass that is named as a `network` is built as `cls(shapes, layers, **settings)`.

    Args:
        picture: Builds another network for each picture.
        entities: Builds one for each set of entities.

    Attributes:
        tables: What a leaf with two axes is. With `grids`, it is a picture however small, and categories become its
            channels. With `sets`, it is `[B, entities, features + 1]`, standardised by column. The added column is 1
            for an entity, and 0 for padding: a row that held only zeros.
        sees_action: Whether, in a critic of actions, it is given the action as a last leaf.
    """

    tables: Literal["vectors", "grids", "sets"] = "vectors"
    sees_action = False

    def __init__(
        self, shapes: tuple[Shape, ...], layers: Layers, picture: Builder | None = None, entities: Builder | None = None
    ) -> None:
        super().__init__()
        builders = {2: entities or _flattened, 3: picture or functools.partial(convolutional, layers=layers)}
        built = [builders[len(shape)](shape) if len(shape) > 1 else (_Unchanged(), shape[0]) for shape in shapes]
        self.parts = nn.CellList([part for part, _ in built])
        self.size = sum(size for _, size in built)

    def construct(self, leaves: tuple[Tensor, ...]) -> Tensor:
        features = call_each(self.parts, leaves[: len(self.parts)])
        return features[0] if len(features) == 1 else ops.concat(features, 1)


class Rearranged(nn.Cell):
    """Gives an `Encoder` its usual leaves, where they have kept their own axes for another network."""

    def __init__(self, arrangers: Sequence[nn.Cell], encoder: Encoder) -> None:
        super().__init__()
        self.arrangers, self.encoder = nn.CellList(list(arrangers)), encoder
        self.size, self.sees_action = encoder.size, encoder.sees_action

    def construct(self, leaves: tuple[Tensor, ...]) -> Tensor:
        count = len(self.arrangers)
        return self.encoder(call_each(self.arrangers, leaves[:count]) + leaves[count:])


class UserEncoder(nn.Cell):
    """Runs a user's Cell, built as `cls(observation_space, **settings)`, on observations in their own form.

    With `actions`, it is also given `action_space=actions`, and then the last leaf as a second argument.
    """

    def __init__(self, network: Any, space: BaseSpace, shapes: tuple[Shape, ...], actions: Space | None = None) -> None:
        super().__init__()
        self.sees_action = actions is not None
        table = as_table(network) | ({"action_space": actions} if actions else {})
        self.cell = build_component("network", table, nn.Cell, space)
        self.form = _form(space.assemble(iter(range(len(space.leaf_spaces)))))
        features = self.construct(tuple(Tensor(np.zeros((2, *shape), np.float32)) for shape in shapes))
        shape = getattr(features, "shape", None)
        if shape is None or len(shape) != 2 or shape[0] != 2:
            raise InputError(
                f"For a batch of 2, {type(self.cell).__name__} returned {shape or type(features).__name__}. "
                "A network must return one tensor of shape (batch, features)."
            )
        self.size = shape[1]

    def construct(self, leaves: tuple[Tensor, ...]) -> Tensor:
        observation = _assemble(self.form, leaves)
        return self.cell(observation, leaves[-1]) if self.sees_action else self.cell(observation)


def build_encoder(
    network: Any, space: BaseSpace, actions: Space | None, prepare: Preprocess, layers: Layers, crops: bool
) -> nn.Cell:
    """Return the encoder that a setting names, or for None the default, for the first leaves that `prepare` gives.

    Args:
        actions: The space of the choices that it may be given too.
    """
    cls: Any = Encoder if network is None else component_class("network", network, nn.Cell)
    shapes, action_shape = prepare.shapes[: len(space.leaf_spaces)], [(math.prod(actions.shape),)] if actions else []
    if not issubclass(cls, Encoder):
        wanted = inspect.signature(cls.__init__).parameters.get("action_space")
        if wanted and actions is None and wanted.default is wanted.empty:
            raise InputError(
                f"{cls.__name__} needs an action_space, but here it sees only observations. Only the critics of ddpg, "
                "td3 and sac see actions, without memory or share_encoder. Give it as their algorithm.critic_network."
            )
        return UserEncoder(network, space, (*shapes, *action_shape), actions if wanted else None)
    arrangers = prepare.arrangers()[: len(shapes)] if prepare.keep else []
    sees_action = cls.sees_action and actions is not None
    shapes = (*([each.shape for each in arrangers] or shapes), *action_shape * sees_action)
    if network is None:
        encoder = Encoder(shapes, layers, functools.partial(convolutional, layers=layers, crops=crops))
    else:
        encoder = build_component("network", network, Encoder, shapes, layers)
    encoder.sees_action = sees_action
    return Rearranged(arrangers, encoder) if arrangers else encoder


class _Unchanged(nn.Cell):
    def construct(self, vector: Tensor) -> Tensor:
        return vector


def _flattened(shape: Shape) -> tuple[nn.Cell, int]:
    return nn.Flatten(), math.prod(shape)


def convolutional(shape: Shape, layers: Layers, crops: bool = False) -> tuple[nn.Cell, int]:
    """Where strides do not divide a picture, kernels grow to take in its last rows and columns, unless it `crops`."""
    channels, height, width = shape
    convolutions, features = _NATURE if min(height, width) >= LARGE_PICTURE else _SMALL
    stack = []
    for outputs, size, stride in convolutions:
        kernel = [size if crops else size + (side - size) % stride for side in (height, width)]
        stack += [layers.convolution(channels, outputs, kernel, stride), nn.ReLU()]
        channels, height, width = outputs, (height - size) // stride + 1, (width - size) // stride + 1
    stack += [nn.Flatten(), layers.dense(channels * height * width, features), nn.ReLU()]
    return nn.SequentialCell(stack), features


def _form(value: Any) -> Any:
    """Return a nest of leaf positions as tuples of `(keys or None, members)`, which a graph can walk."""
    if isinstance(value, dict):
        return tuple(value), tuple(map(_form, value.values()))
    return (None, tuple(map(_form, value))) if isinstance(value, tuple) else value


def _assemble(form: Any, leaves: tuple[Tensor, ...]) -> Any:
    if isinstance(form, int):
        return leaves[form]
    members = [_assemble(member, leaves) for member in form[1]]
    if form[0] is None:
        return tuple(members)
    return {form[0][i]: members[i] for i in range(len(members))}

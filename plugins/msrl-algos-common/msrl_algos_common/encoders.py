"""Encoders join the prepared leaves of an observation into one vector of `size` features."""

from typing import Any

import numpy as np
from mindspore import Tensor, nn, ops

from msrl_algos_common.layers import Layers
from msrl_algos_common.pictures import LARGE_PICTURE
from msrl_core import InputError
from msrl_core.arrays import Shape
from msrl_core.config.component import build_component
from msrl_core.environment import BaseSpace

# Channels, kernel and stride. The first is the network of Mnih et al. 2015.
_NATURE = ((32, 8, 4), (64, 4, 2), (64, 3, 1)), 512
_SMALL = ((16, 3, 1), (32, 3, 2)), 128


class Encoder(nn.Cell):
    """Passes each image through a convolutional network, and vectors as they are.

    Where strides do not divide a picture, kernels grow to take in its last rows and columns, unless it `crops` them.
    """

    def __init__(self, shapes: tuple[Shape, ...], layers: Layers, crops: bool = False) -> None:
        super().__init__()
        built = [
            _convolutional(shape, layers, crops) if len(shape) == 3 else (_Unchanged(), shape[0]) for shape in shapes
        ]
        self.parts = nn.CellList([part for part, _ in built])
        self.size = sum(size for _, size in built)

    def construct(self, leaves: tuple[Tensor, ...]) -> Tensor:
        features = [self.parts[i](leaves[i]) for i in range(len(self.parts))]
        return features[0] if len(features) == 1 else ops.concat(features, 1)


class UserEncoder(nn.Cell):
    """Runs a user's Cell, built as `cls(observation_space, **settings)`, on observations in their own form."""

    def __init__(self, network: Any, space: BaseSpace, shapes: tuple[Shape, ...]) -> None:
        super().__init__()
        self.cell = build_component("network", network, nn.Cell, space)
        self.form = _form(space.assemble(iter(range(len(shapes)))))
        features = self.construct(tuple(Tensor(np.zeros((2, *shape), np.float32)) for shape in shapes))
        shape = getattr(features, "shape", None)
        if shape is None or len(shape) != 2 or shape[0] != 2:
            raise InputError(
                f"For a batch of 2, {type(self.cell).__name__} returned {shape or type(features).__name__}. "
                "A network must return one tensor of shape (batch, features)."
            )
        self.size = shape[1]

    def construct(self, leaves: tuple[Tensor, ...]) -> Tensor:
        return self.cell(_assemble(self.form, leaves))


class _Unchanged(nn.Cell):
    def construct(self, vector: Tensor) -> Tensor:
        return vector


def _convolutional(shape: Shape, layers: Layers, crops: bool) -> tuple[nn.Cell, int]:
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

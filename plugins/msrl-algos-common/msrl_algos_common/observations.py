"""Turns each leaf of a raw observation into floats that a network can take."""

import math

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, nn, ops

from msrl_algos_common.statistics import CLIP, Moments
from msrl_core import InputError
from msrl_core.environment import BaseSpace, Space

MOST_CATEGORIES = 100_000
SMALLEST_IMAGE = 5


class Prepare(nn.Cell):
    """Categories become one-hot, images `[B, channels, height, width]`, and all else a flat vector.

    With `keep_shapes`, for a user's own network, vectors and images keep their axes.

    Attributes:
        moments: For each leaf that is normalised, by its position, the statistics that an actor keeps up to date.
    """

    def __init__(self, space: BaseSpace, normalize: bool, keep_shapes: bool = False) -> None:
        super().__init__()
        self.parts = nn.CellList([_part(leaf, normalize, keep_shapes) for leaf in space.leaf_spaces])
        self.shapes = tuple(part.shape for part in self.parts)
        self.moments = {
            i: Moments(part.mean.size) for i, part in enumerate(self.parts) if isinstance(part, _Standardised)
        }

    def construct(self, observation: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return tuple([self.parts[i](observation[i]) for i in range(len(observation))])

    def publish(self) -> None:
        """Make the networks see observations through the newest statistics."""
        for index, moments in self.moments.items():
            self.parts[index].mean.asnumpy().flat = moments.mean
            self.parts[index].scale.asnumpy().flat = moments.inverse_deviation()


def _part(space: Space, normalize: bool, keep_shapes: bool) -> nn.Cell:
    if space.is_discrete:
        return _OneHot(space)
    if axes := _image_axes(space):
        return _Image(space, None if keep_shapes else axes)
    shape = space.shape if keep_shapes and space.shape else (math.prod(space.shape),)
    return _Standardised(shape) if normalize else _Vector(shape)


def _image_axes(space: Space) -> tuple[int, ...] | None:
    """Return the order of axes that puts height and width last, or None if this is no picture."""
    rank = len(space.shape)
    if not 2 <= rank <= 4 or (space.np_dtype != np.uint8 and rank - space.stacked != 3):
        return None
    channels_last = (rank - space.stacked == 3 and space.shape[-1] < space.shape[-3]) or (
        rank == 4 and not space.stacked
    )
    axes = (*range(rank - 3), rank - 1, rank - 3, rank - 2) if channels_last else tuple(range(rank))
    if rank - space.stacked < 2 or min(space.shape[axis] for axis in axes[-2:]) < SMALLEST_IMAGE:
        return None
    return axes


class _Vector(nn.Cell):
    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape = shape

    def construct(self, leaf: Tensor) -> Tensor:
        return leaf.astype(ms.float32).reshape((-1, *self.shape))


class _Standardised(nn.Cell):
    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape, self.vector = shape, _Vector(shape)
        self.mean = Parameter(Tensor(np.zeros(shape, np.float32)), requires_grad=False)
        self.scale = Parameter(Tensor(np.ones(shape, np.float32)), requires_grad=False)

    def construct(self, leaf: Tensor) -> Tensor:
        return ops.clamp((self.vector(leaf) - self.mean) * self.scale, -CLIP, CLIP)


class _OneHot(nn.Cell):
    def __init__(self, space: Space) -> None:
        super().__init__()
        if sum(space.sizes) > MOST_CATEGORIES:
            raise InputError(
                f"The observation {space} has {sum(space.sizes):,} categories, and networks take {MOST_CATEGORIES:,} "
                "at most. Give it tighter bounds, or declare it as numbers (a Box) rather than categories."
            )
        self.shape, self.features = (sum(space.sizes),), len(space.sizes)
        self.owner = Tensor(np.repeat(np.arange(self.features, dtype=np.int32), space.sizes))
        values = [np.arange(low, high) for low, high in zip(space.low.flat, space.high.flat, strict=True)]
        self.values = Tensor(np.concatenate(values).astype(np.int32))

    def construct(self, leaf: Tensor) -> Tensor:
        features = leaf.astype(ms.int32).reshape(-1, self.features)
        if self.features > 1:
            features = ops.gather_elements(features, 1, ops.tile(self.owner.reshape(1, -1), (leaf.shape[0], 1)))
        return ops.equal(features, self.values).astype(ms.float32)


class _Image(nn.Cell):
    def __init__(self, space: Space, axes: tuple[int, ...] | None) -> None:
        super().__init__()
        self.axes = (0, *(axis + 1 for axis in axes or range(len(space.shape))))
        moved = tuple(space.shape[axis - 1] for axis in self.axes[1:])
        self.shape = (math.prod(moved[:-2]), *moved[-2:]) if axes else moved
        self.moves_axes = self.axes != tuple(range(len(self.axes)))
        self.scale = 1 / max(float(space.high.max()), 1) if space.np_dtype.kind != "f" or space.is_bounded else 1.0

    def construct(self, leaf: Tensor) -> Tensor:
        pixels = leaf.astype(ms.float32) * self.scale
        if self.moves_axes:
            pixels = ops.transpose(pixels, self.axes)
        return pixels.reshape((-1, *self.shape))

"""Turns each leaf of a raw observation into floats that a network can take."""

import math
from collections.abc import Sequence
from typing import Any

import mindspore as ms
import numpy as np
import numpy.typing as npt
from mindspore import Parameter, Tensor, nn, ops

from msrl_algos_common import first_version
from msrl_algos_common.config import NeuralConfig, StoredConfig
from msrl_algos_common.layers import call_each
from msrl_algos_common.pictures import picture_axes
from msrl_algos_common.statistics import CLIP, EntityMoments, GridMoments, Moments, RangeMoments
from msrl_algos_common.teams.split_state import PreprocessSlices
from msrl_core import InputError
from msrl_core.arrays import Array, Shape
from msrl_core.environment import BaseSpace, Space
from msrl_core.kernels import Call

__all__ = ["Preprocess"]

MOST_CATEGORIES = 100_000


class Preprocess(nn.Cell):
    """Categories become one-hot, pictures `[B, channels, height, width]`, and all else a flat vector.

    Args:
        slices: Among how many rows the last leaf, a team's global state, is split.
        keep: Whether numbers keep their axes, as a user's own network expects.
        tables: What a leaf with two axes is, as in `Encoder.tables`.

    Attributes:
        moments: For each leaf that is normalised, by its position, the statistics that an actor keeps up to date.
    """

    def __init__(
        self, space: BaseSpace, config: NeuralConfig, slices: int = 1, keep: bool = False, tables: str = "vectors"
    ) -> None:
        super().__init__()
        *leaves, last = space.leaf_spaces
        whole = last if slices == 1 else Space(slices * last.shape[0], last.np_dtype)
        parts = [_part(leaf, config, keep, tables) for leaf in (*leaves, whole)]
        self.shapes, self.keep = tuple(part.shape for part in parts), keep
        self.picture_axes = tuple(getattr(getattr(part, "arrange", None), "picture_axes", None) for part in parts)
        self.parts = nn.CellList(parts if slices == 1 else [*parts[:-1], PreprocessSlices(parts[-1], slices)])
        self.moments = {i: part.moments for i, part in enumerate(map(_whole, parts)) if isinstance(part, _Standardised)}

    def construct(self, observation: Any) -> Any:
        if not isinstance(observation, tuple):  # a memory, which has seen the observation
            return observation
        return call_each(self.parts, observation)

    def arrangers(self) -> list[nn.Cell]:
        """Return, for each leaf that has kept its axes, a Cell that gives it the usual `shape`."""
        pairs = zip(self.shapes, self.picture_axes, self.parts, strict=True)
        return [_Arrange(shape, axes, keep=isinstance(part, _Entities)) for shape, axes, part in pairs]

    def observers(self, observation: Sequence[Array]) -> list[Call]:
        """Return the calls that add to the statistics what these leaves then hold."""
        return [moments.observer(observation[index]) for index, moments in self.moments.items()]

    def publish(self) -> None:
        """Make the networks see observations through the newest statistics."""
        for index in self.moments:
            _whole(self.parts[index]).publish()


def _whole(part: nn.Cell) -> Any:
    return part.whole if isinstance(part, PreprocessSlices | _Entities) else part


def _part(space: Space, config: NeuralConfig, keep: bool, tables: str) -> nn.Cell:
    if space.is_discrete and not _is_count(space):
        planes = tables == "grids" and len(space.shape) == 2 and len(set(space.sizes)) == 1 and not keep
        return _Planes(space) if planes else _OneHot(space)
    if tables == "sets" and len(space.shape) == 2 and not space.stacked:
        row = _Arrange(space.shape[1:], None, keep=False)
        standardised = _Standardised(row, EntityMoments(space.shape[1]), space.np_dtype)
        return _Entities(standardised if config.normalize_observations else _Scaled(row, 1.0), space.shape)
    former = config.preprocessing == 1
    axes = first_version.picture_axes(space) if former else picture_axes(space, config.channels, tables == "grids")
    arrange = _Arrange(space.shape, axes, keep)
    if former and axes:
        return _Scaled(arrange, first_version.pixel_scale(space))
    if not config.normalize_observations:
        return _Scaled(arrange, 1 / 255 if axes and space.np_dtype == np.uint8 else 1.0)
    if former:
        return _Standardised(arrange, first_version.PriorMoments(math.prod(space.shape)), np.float32)
    is_grid = len(space.shape) > 1 or space.np_dtype.kind != "f"
    moments = GridMoments(space.shape, axes[-2:] if axes else ()) if is_grid else RangeMoments(math.prod(space.shape))
    cell = _WithinRange if isinstance(config, StoredConfig) and not axes else _Standardised
    return cell(arrange, moments, space.np_dtype)


def _is_count(space: Space) -> bool:
    """Integers with no upper bound are numbers, since they cannot be categories."""
    return space.np_dtype.itemsize >= 4 and space.high.max() >= np.iinfo(np.int32).max


class _Arrange(nn.Cell):
    """Gives a batch the `shape` that networks take. `before` is a row's shape until then."""

    def __init__(self, shape: Shape, axes: tuple[int, ...] | None, keep: bool) -> None:
        super().__init__()
        self.before = self.shape = shape if shape and (keep or axes) else (math.prod(shape),)
        self.axes, self.picture_axes = None, axes
        if axes and not keep:
            moved = [shape[axis] for axis in axes]
            self.shape = (math.prod(moved[:-2]), *moved[-2:])
            self.axes = None if list(axes) == sorted(axes) else (0, *(axis + 1 for axis in axes))

    def construct(self, numbers: Tensor) -> Tensor:
        return (numbers if self.axes is None else ops.transpose(numbers, self.axes)).reshape((-1, *self.shape))


class _Scaled(nn.Cell):
    def __init__(self, arrange: _Arrange, scale: float) -> None:
        super().__init__()
        self.arrange, self.shape, self.scale = arrange, arrange.shape, scale

    def construct(self, leaf: Tensor) -> Tensor:
        numbers = leaf.astype(ms.float32)
        return self.arrange(numbers if self.scale == 1 else numbers * self.scale)


class _Standardised(nn.Cell):
    """Subtracts the published mean, and divides by the published deviation.

    A type with more digits than float32 first loses an `origin` of its own type, so a small change in a large number
    survives the cast.
    """

    def __init__(self, arrange: _Arrange, moments: Moments, dtype: npt.DTypeLike) -> None:
        super().__init__()
        self.arrange, self.shape, self.moments = arrange, arrange.shape, moments
        self.mean = Parameter(Tensor(np.zeros(arrange.before, np.float32)), requires_grad=False)
        self.scale = Parameter(Tensor(np.ones(arrange.before, np.float32)), requires_grad=False)
        wide = dtype in (np.int32, np.int64, np.float64)
        self.origin = Parameter(Tensor(np.zeros(arrange.before, dtype)), requires_grad=False) if wide else None

    def construct(self, leaf: Tensor) -> Tensor:
        numbers = leaf.reshape((-1, *self.arrange.before))
        if self.origin is not None:
            numbers = numbers - self.origin
        return self.arrange(self.clip((numbers.astype(ms.float32) - self.mean) * self.scale))

    def clip(self, standardised: Tensor) -> Tensor:
        return ops.clamp(standardised, -CLIP, CLIP)

    def publish(self) -> None:
        """Take on the newest statistics."""
        mean = self.moments.mean
        if self.origin is not None:
            self.origin.asnumpy().reshape(-1)[...] = mean
            mean = mean - self.origin.asnumpy().reshape(-1)
        self.mean.asnumpy().reshape(-1)[...] = mean
        self.scale.asnumpy().reshape(-1)[...] = self.moments.inverse_deviation()


class _WithinRange(_Standardised):
    """Also clips to the range that the policy has acted in.

    A time limit's final observation can lie beyond it, as when it holds the time. No update ever corrects the value
    there, and bootstrapping from replay would feed on its extrapolation without bound.
    """

    moments: RangeMoments

    def __init__(self, arrange: _Arrange, moments: RangeMoments, dtype: npt.DTypeLike) -> None:
        super().__init__(arrange, moments, dtype)
        self.low, self.high = (
            Parameter(Tensor(np.full(arrange.before, end, np.float32)), requires_grad=False) for end in (-CLIP, CLIP)
        )

    def clip(self, standardised: Tensor) -> Tensor:
        return ops.minimum(ops.maximum(standardised, self.low), self.high)

    def publish(self) -> None:
        super().publish()
        moments, scale = self.moments, self.scale.asnumpy().reshape(-1)
        for bound, end in ((self.low, moments.low), (self.high, moments.high)):
            bound.asnumpy().reshape(-1)[...] = np.clip((end - moments.mean) * scale, -CLIP, CLIP)


class _Entities(nn.Cell):
    """Applies `whole` to each row of a table, and adds a column that tells entities from rows of zeros."""

    def __init__(self, whole: nn.Cell, shape: Shape) -> None:
        super().__init__()
        self.whole, self.shape = whole, (shape[0], shape[1] + 1)

    def construct(self, leaf: Tensor) -> Tensor:
        rows = leaf.reshape(-1, self.shape[1] - 1)
        present = (ops.abs(rows.astype(ms.float32)).sum(1, keepdims=True) > 0).astype(ms.float32)
        return ops.concat((self.whole(rows) * present, present), 1).reshape((-1, *self.shape))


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


class _Planes(_OneHot):
    """A board of categories, as a picture with one channel for each."""

    def __init__(self, space: Space) -> None:
        super().__init__(space)
        self.shape = (space.sizes[0], *space.shape)  # type: ignore[assignment]

    def construct(self, leaf: Tensor) -> Tensor:
        return ops.transpose(_OneHot.construct(self, leaf).reshape((-1, *self.shape[1:], self.shape[0])), (0, 3, 1, 2))

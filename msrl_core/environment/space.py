"""Spaces: what observations, actions and rewards look like."""

import math
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from msrl_core.arrays import Array, as_array, as_dtype, as_shape, zeros
from msrl_core.discovery import backend
from msrl_core.errors import InputError

__all__ = ["space_from_json"]


class BaseSpace:
    """The base class of spaces: a tree whose leaves are `Space`s, so that Dict and Tuple need no special code."""

    @property
    def leaf_spaces(self) -> tuple["Space", ...]:
        """The array spaces in this one, in a fixed order."""
        raise NotImplementedError

    def leaves(self, value: Any) -> tuple[Array, ...]:
        """Return the arrays in `value`, single or batched, in the order of `leaf_spaces`."""
        raise NotImplementedError

    def assemble(self, leaves: Iterator[Any]) -> Any:
        """Return a value of this space's form, taking its arrays from `leaves`."""
        raise NotImplementedError

    def to_json(self) -> dict[str, Any]:
        """Return plain data from which `space_from_json` makes an equal space."""
        raise NotImplementedError

    def contains(self, value: Any) -> bool:
        """Return whether each array in `value` has its space's shape and lies within its bounds."""
        return all(space.contains(leaf) for space, leaf in zip(self.leaf_spaces, self.leaves(value), strict=True))

    def with_batch(self, batch_shape: int | Sequence[int]) -> Any:
        """Return a copy of this space with the leading axes `batch_shape`, which may be `()`."""
        raise NotImplementedError

    def zeros(self, *batch: int) -> Any:
        """Allocate a value with the leading axes `batch`."""
        return self.assemble(zeros((*batch, *leaf.shape), leaf.np_dtype) for leaf in self.leaf_spaces)

    def sample(self, generator: np.random.Generator | None = None) -> Any:
        """Return a random valid value."""
        return self.assemble(leaf.sample(generator) for leaf in self.leaf_spaces)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BaseSpace) and self.to_json() == other.to_json()


class Space(BaseSpace):
    """A space of arrays with one shape, dtype and range. It covers Gymnasium's Box and its discrete spaces.

    Args:
        feature_shape: The shape of one value.
        dtype: Its NumPy type.
        low: The lower bound, broadcast to `feature_shape`. By default the type's limit.
        high: The upper bound; **exclusive** in a discrete space. By default the type's limit.
        batch_shape: Leading axes, such as one for the agents of a team.
        discrete: Whether values are categories. By default integers and booleans are; an image is not.
        stacked: Whether the first axis holds the last few frames, oldest first, shifting by one each step.
            Replay then stores each frame once.
    """

    def __init__(
        self,
        feature_shape: int | Sequence[int],
        dtype: npt.DTypeLike,
        low: npt.ArrayLike | None = None,
        high: npt.ArrayLike | None = None,
        batch_shape: int | Sequence[int] | None = None,
        *,
        discrete: bool | None = None,
        stacked: bool = False,
    ) -> None:
        self.feature_shape = as_shape(feature_shape)
        self.batch_shape = as_shape(() if batch_shape is None else batch_shape)
        self.shape = self.batch_shape + self.feature_shape
        self.np_dtype = as_dtype(dtype)
        self.is_discrete = self.np_dtype.kind in "biu" if discrete is None else discrete
        self.stacked = stacked
        least, greatest = _limits(self.np_dtype, self.is_discrete)
        wide = self.np_dtype if self.np_dtype.kind == "f" else np.int64
        try:
            self.low, self.high = (
                np.broadcast_to(np.array(default if bound is None else bound, wide), self.feature_shape)
                for bound, default in ((low, least), (high, greatest))
            )
        except (ValueError, OverflowError):
            raise InputError(
                f"low={low!r} and high={high!r} cannot bound {self.np_dtype} values of shape {self.feature_shape}. "
                "Give a number, an array of that shape, or None for no bound."
            ) from None
        if self.np_dtype.kind == "f":
            if self.is_discrete:
                raise InputError(f"A discrete space cannot hold {self.np_dtype}. Use np.int32.")
        elif np.any(self.low < least) or np.any(self.high - self.is_discrete > _limits(self.np_dtype, False)[1]):
            raise InputError(f"low={low!r} and high={high!r} are beyond {self.np_dtype}. Use a wider type.")
        if not np.all(self.low < self.high if self.is_discrete else self.low <= self.high):
            raise InputError(f"A space with low={low!r} and high={high!r} holds no value. Raise `high`.")
        self._generator = np.random.default_rng()

    @property
    def ms_dtype(self) -> Any:
        """MindSpore's name for the type."""
        import mindspore

        return mindspore.Tensor(np.zeros((), self.np_dtype)).dtype

    @property
    def boundary(self) -> tuple[Array, Array]:
        """`(low, high)`, each of the feature shape."""
        return self.low, self.high

    @property
    def is_bounded(self) -> bool:
        """Whether all bounds are finite."""
        return bool(np.all(np.abs(self.boundary) < np.finfo(np.float32).max))

    @property
    def categories(self) -> "Space | None":
        """The space of the discrete features, which an action mask covers, or None."""
        return self if self.is_discrete else None

    @property
    def continuous(self) -> "Space | None":
        """The space of the continuous features, or None."""
        return None if self.is_discrete else self

    @property
    def is_mixed(self) -> bool:
        """Whether it has both discrete and continuous features, as a packed Dict or Tuple of actions can."""
        return bool(self.categories and self.continuous)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of categories of each feature of a discrete space."""
        return tuple(int(high) - int(low) for low, high in zip(self.low.flat, self.high.flat, strict=True))

    @property
    def starts(self) -> Array:
        """Where each feature's categories begin in a mask."""
        return np.cumsum((0, *self.sizes[:-1]))

    @property
    def num_values(self) -> int:
        """The number of distinct values if discrete, otherwise the size of the last axis."""
        return math.prod(self.sizes if self.is_discrete else self.shape[-1:])

    @property
    def leaf_spaces(self) -> tuple["Space", ...]:
        return (self,)

    def leaves(self, value: Any) -> tuple[Array, ...]:
        return (as_array(value),)

    def assemble(self, leaves: Iterator[Any]) -> Any:
        return next(leaves)

    def with_batch(self, batch_shape: int | Sequence[int]) -> "Space":
        kind = {"discrete": self.is_discrete, "stacked": self.stacked}
        return Space(self.feature_shape, self.np_dtype, self.low, self.high, batch_shape, **kind)

    def pack(self, value: Any) -> Array:
        """Return an action, or a batch of them, as one array. That changes only a Dict or a Tuple."""
        return as_array(value)

    def unpack(self, array: Array) -> Any:
        """Return an action, or a batch of them, as the environment takes it. A single value becomes a Python number."""
        return array if array.ndim else array.item()

    def unpack_rows(self, array: Array) -> Any:
        """Return a copy of each action of a batch, as the environment takes it."""
        return array.copy() if self.shape else array.tolist()

    def flat_mask(self, mask: Any) -> Any:
        """Concatenate a Gymnasium-style mask, which has a part per feature or per part of the action."""
        in_parts = isinstance(mask, tuple) and len(mask) == len(self.sizes) and all(np.ndim(part) for part in mask)
        return np.concatenate(mask, axis=-1) if in_parts else mask

    def by_feature(self, mask: Array) -> list[Array]:
        """Split the last axis of a mask, or of scores laid out like one, into a part for each feature."""
        return np.split(mask, self.starts[1:], axis=-1)

    def best(self, scores: Array) -> Array:
        """Return the action with the highest score in each feature. The last axis of `scores` is like a mask's."""
        choices = np.stack([part.argmax(-1) for part in self.by_feature(scores)], -1)
        return choices.reshape(scores.shape[:-1] + self.feature_shape) + self.low

    def seed(self, seed: int | None) -> None:
        """Seed the generator that `sample` uses when it is given none."""
        self._generator = np.random.default_rng(seed)

    def sample(self, generator: np.random.Generator | None = None, mask: Array | None = None) -> Array:
        """Return a value drawn uniformly, or from a clipped normal distribution if a bound is infinite.

        With a `mask`, which may have leading axes, return a legal value for each of its rows.
        """
        generator = generator or self._generator
        value: Array
        if mask is not None:
            value = self.best(generator.random(mask.shape) + mask)
        elif self.np_dtype.kind != "f":
            value = generator.integers(self.low, self.high, self.shape, endpoint=not self.is_discrete)
        elif self.is_bounded:
            value = generator.uniform(self.low, self.high, self.shape)
        else:
            value = np.clip(generator.standard_normal(self.shape), self.low, self.high)
        return np.asarray(value, self.np_dtype)

    def contains(self, value: Any) -> bool:
        array = as_array(value)
        if array.shape != self.shape:
            return False
        under = (array < self.high) & (array % 1 == 0) if self.is_discrete else array <= self.high
        return bool(np.all((array >= self.low) & under))

    def to_json(self) -> dict[str, Any]:
        return {
            "feature_shape": list(self.feature_shape),
            "dtype": self.np_dtype.name,
            "low": _bound_to_json(self.low),
            "high": _bound_to_json(self.high),
            "batch_shape": list(self.batch_shape),
            "discrete": self.is_discrete,
            "stacked": self.stacked,
        }

    def __repr__(self) -> str:
        flat = (bound.ravel() if bound.ndim else bound for bound in map(_compact, self.boundary))
        low, high = (np.array2string(bound, 200, precision=3, threshold=6, edgeitems=2) for bound in flat)
        kind, end = ("discrete", " exclusive") if self.is_discrete else ("continuous", "")
        return f"Space({kind}, shape={self.shape}, {self.np_dtype.name}, low={low}, high={high}{end})"


class _Composite(BaseSpace):
    def __init__(self, parts: Mapping[Any, BaseSpace]) -> None:
        self.parts = dict(parts)

    def __getitem__(self, key: Any) -> BaseSpace:
        return self.parts[key]

    def __str__(self) -> str:
        return text if len(text := repr(self)) <= 200 else f"{type(self).__name__}({reprlib.repr([*self.parts])})"

    @property
    def leaf_spaces(self) -> tuple[Space, ...]:
        return tuple(leaf for part in self.parts.values() for leaf in part.leaf_spaces)

    def leaves(self, value: Any) -> tuple[Array, ...]:
        leaves: tuple[Array, ...] = ()
        for key, part in self.parts.items():
            try:
                member = value[key]
            except (KeyError, IndexError, TypeError):
                raise InputError(f"The value has no part {key!r}. Give all of {list(self.parts)}.") from None
            leaves += part.leaves(member)
        return leaves


class DictSpace(_Composite):
    """A space of dicts, with a space for each key, like Gymnasium's Dict."""

    def assemble(self, leaves: Iterator[Any]) -> dict[str, Any]:
        return {key: part.assemble(leaves) for key, part in self.parts.items()}

    def with_batch(self, batch_shape: int | Sequence[int]) -> "DictSpace":
        return DictSpace({key: part.with_batch(batch_shape) for key, part in self.parts.items()})

    def to_json(self) -> dict[str, Any]:
        return {"dict": [[key, part.to_json()] for key, part in self.parts.items()]}

    def __repr__(self) -> str:
        return f"DictSpace({self.parts})"


class TupleSpace(_Composite):
    """A space of tuples, with a space for each position, like Gymnasium's Tuple."""

    def __init__(self, parts: Iterable[BaseSpace]) -> None:
        super().__init__(dict(enumerate(parts)))

    def assemble(self, leaves: Iterator[Any]) -> tuple[Any, ...]:
        return tuple(part.assemble(leaves) for part in self.parts.values())

    def with_batch(self, batch_shape: int | Sequence[int]) -> "TupleSpace":
        return TupleSpace(part.with_batch(batch_shape) for part in self.parts.values())

    def to_json(self) -> dict[str, Any]:
        return {"tuple": [part.to_json() for part in self.parts.values()]}

    def __repr__(self) -> str:
        return f"TupleSpace({list(self.parts.values())})"


def packed(space: Any) -> Space:
    """Return an action space as a single `Space`: a Dict or Tuple packed into one vector, or else unchanged."""
    return backend("packed_space")(space) if isinstance(space, DictSpace | TupleSpace) else space


def space_from_json(data: Mapping[str, Any]) -> Any:
    """Return the space whose `to_json` gave `data`."""
    if "dict" in data:
        return DictSpace({key: space_from_json(part) for key, part in data["dict"]})
    if "tuple" in data:
        return TupleSpace(map(space_from_json, data["tuple"]))
    return backend("text_space")(data["text"]) if "text" in data else Space(**data)


def _limits(dtype: np.dtype[Any], discrete: bool) -> tuple[Any, Any]:
    if dtype.kind == "b":
        return 0, 2 if discrete else 1
    if dtype.kind == "f":
        return np.finfo(dtype).min, np.finfo(dtype).max
    return np.iinfo(dtype).min, min(np.iinfo(dtype).max, np.iinfo(np.int64).max)


def _compact(bound: Array) -> Array:
    return np.asarray(bound.flat[0]) if bound.size and np.all(bound == bound.flat[0]) else bound


def _bound_to_json(bound: Array) -> Any:
    bound = _compact(bound)
    return (bound if np.isfinite(bound).all() else bound.astype(str)).tolist()  # JSON has no infinity

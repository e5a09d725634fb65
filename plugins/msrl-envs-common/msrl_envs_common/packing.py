"""Dict and Tuple actions, packed into the one array that batches, buffers and networks exchange."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.environment import BaseSpace, DictSpace, Space, TupleSpace

__all__ = ["PackedSpace", "unpacked"]

_EXACT_IN_FLOAT32 = 2**24


class PackedSpace(Space):
    """A Dict or Tuple of actions as one vector: the discrete features in the order of the leaves, then the continuous.

    With leaves of one kind it is an ordinary discrete or continuous space. With both it is float32 and `is_mixed`,
    and `sizes`, `starts` and masks cover its discrete features.

    Attributes:
        tree: The Dict or Tuple space.
        columns: Where each of `tree.leaf_spaces` lies in the vector.
    """

    def __init__(self, tree: DictSpace | TupleSpace) -> None:
        self.tree, leaves = tree, tree.leaf_spaces
        if len({leaf.batch_shape for leaf in leaves}) != 1:
            raise InputError(f"The action space {tree} needs at least one part, and one `batch_shape` in all of them.")
        if not all(leaf.is_discrete or leaf.np_dtype.kind == "f" for leaf in leaves):
            raise InputError(f"The action space {tree} has integers that are not discrete. Declare them as floats.")
        order = sorted(range(len(leaves)), key=lambda index: not leaves[index].is_discrete)
        edges = np.cumsum([0, *(math.prod(leaves[index].feature_shape) for index in order)]).tolist()
        self._order = order
        self.columns = tuple(slice(*edges[order.index(index) :][:2]) for index in range(len(leaves)))
        self._leaves = [(at, leaf.np_dtype, leaf.feature_shape) for at, leaf in zip(self.columns, leaves, strict=True)]
        is_flat_dict = isinstance(tree, DictSpace) and tuple(tree.parts.values()) == leaves
        self._keys = tuple(tree.parts) if is_flat_dict else ()
        self._categories = _joined([leaf for leaf in leaves if leaf.is_discrete], np.int32)
        self._continuous = _joined([leaf for leaf in leaves if not leaf.is_discrete], np.float32)
        parts = [part for part in (self._categories, self._continuous) if part]
        low = np.concatenate([part.low for part in parts])
        high = np.concatenate([part.high - (part.is_discrete and self.is_mixed) for part in parts])
        if self.is_mixed and np.abs(parts[0].boundary).max() > _EXACT_IN_FLOAT32:
            raise InputError(f"The action space {tree} has discrete values beyond 2**24. Count them from 0.")
        super().__init__(edges[-1], parts[-1].np_dtype, low, high, leaves[0].batch_shape)

    @property
    def categories(self) -> Space | None:
        return self._categories

    @property
    def continuous(self) -> Space | None:
        return self._continuous

    @property
    def sizes(self) -> tuple[int, ...]:
        return self._categories.sizes if self._categories else ()

    def with_batch(self, batch_shape: int | Sequence[int]) -> "PackedSpace":
        return PackedSpace(self.tree.with_batch(batch_shape))

    def pack(self, value: Any) -> Array:
        if isinstance(value, np.ndarray) and value.dtype != object:
            return value
        leaves, spaces = self.tree.leaves(value), self.tree.leaf_spaces
        first = min(range(len(leaves)), key=lambda index: len(spaces[index].feature_shape))
        batch = leaves[first].shape[: max(leaves[first].ndim - len(spaces[first].feature_shape), 0)]
        try:
            return self.join(leaves, batch)
        except ValueError:
            raise InputError(f"The action {value!r:.200} does not have the shapes of {self.tree}.") from None

    def join(self, leaves: Sequence[Array], batch: Sequence[int], dtype: Any = None) -> Array:
        """Pack the arrays of `tree.leaf_spaces`, whose leading axes are `batch`. By default it loses no digit."""
        flat = [leaves[i].reshape(*batch, math.prod(self._leaves[i][2])) for i in self._order]
        return np.concatenate(flat, axis=-1, dtype=dtype, casting="unsafe")

    def unpack(self, array: Array) -> Any:
        return self.tree.assemble(leaf if leaf.ndim else leaf.item() for leaf in self._leaves_of(array))

    def unpack_rows(self, array: Array) -> list[Any]:
        rows = zip(*[leaf if leaf.ndim > 1 else leaf.tolist() for leaf in self._leaves_of(array)], strict=False)
        if self._keys:
            return [dict(zip(self._keys, row, strict=False)) for row in rows]
        return [self.tree.assemble(iter(row)) for row in rows]

    def flat_mask(self, mask: Any) -> Any:
        if not isinstance(mask, Mapping) and not (isinstance(mask, tuple) and isinstance(self.tree, TupleSpace)):
            return super().flat_mask(mask)
        if isinstance(mask, tuple) and len(mask) != len(self.tree.parts):
            return super().flat_mask(mask)
        flags = list(_leaf_masks(self.tree, mask, "mask"))
        batch = np.broadcast_shapes(*(part.shape[:-1] for part in flags))
        return np.concatenate([np.broadcast_to(part, (*batch, part.shape[-1])) for part in flags], axis=-1)

    def sample(self, generator: np.random.Generator | None = None, mask: Array | None = None) -> Array:
        generator, batch = generator or self._generator, self.batch_shape if mask is None else mask.shape[:-1]
        values = [self._categories.sample(generator, mask)] if self._categories else []
        if box := self._continuous:
            values.append((box if batch == box.batch_shape else box.with_batch(batch)).sample(generator))
        return np.concatenate(values, axis=-1, dtype=self.np_dtype)

    def contains(self, value: Any) -> bool:
        array = np.asarray(value)
        return super().contains(array) and not np.any(array[..., : len(self.sizes)] % 1)

    def to_json(self) -> dict[str, Any]:
        return self.tree.to_json()

    def __repr__(self) -> str:
        return repr(self.tree)

    def __str__(self) -> str:
        return str(self.tree)

    def _leaves_of(self, array: Array) -> list[Array]:
        batch = array.shape[:-1]
        return [array[..., columns].astype(dtype).reshape(batch + shape) for columns, dtype, shape in self._leaves]


def unpacked(space: BaseSpace) -> BaseSpace:
    """Return a space as the environment declares it, with the parts of a Dict or a Tuple of actions."""
    return space.tree if isinstance(space, PackedSpace) else space


def _joined(leaves: list[Space], dtype: Any) -> Space | None:
    if not leaves:
        return None
    low, high = (np.concatenate([leaf.boundary[side].ravel() for leaf in leaves]) for side in (0, 1))
    return Space(len(low), dtype, low, high, leaves[0].batch_shape)


def _leaf_masks(space: BaseSpace, mask: Any, name: str) -> Iterable[Array]:
    """Yield the flags of each discrete leaf. Every action of a leaf without a mask is legal."""
    if isinstance(space, Space):
        size = sum(space.sizes) if space.is_discrete else 0
        flags = np.ones(size, np.bool_) if mask is None else np.atleast_1d(space.flat_mask(mask))
        if flags.shape[-1] != size:
            fix = f"It needs {size}, one for each value of each feature" if size else "A continuous part takes none"
            raise InputError(f"The {name} has {flags.shape[-1]} flags. {fix}.")
        yield flags
        return
    assert isinstance(space, DictSpace | TupleSpace)
    given = {} if mask is None else mask if isinstance(mask, Mapping) else dict(enumerate(mask))
    if unknown := [key for key in given if key not in space.parts]:
        raise InputError(f"The {name} has a part {unknown[0]!r} that the actions lack. Theirs are {list(space.parts)}.")
    for key, part in space.parts.items():
        yield from _leaf_masks(part, given.get(key), f"{name}[{key!r}]")

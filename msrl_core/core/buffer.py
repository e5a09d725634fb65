"""The base of all buffers: a ring of fields. A subclass decides which slots a batch takes."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from msrl_core.arrays import Array, as_array, as_dtype, as_shape, zeros
from msrl_core.errors import InputError
from msrl_core.kernels import Call, streams
from msrl_core.kernels.rows import bind_append, bind_gather
from msrl_core.state import State, Stateful, restore
from msrl_core.system.memory import require_memory

_NUMPY = np.ndarray, np.generic


class Buffer(Stateful):
    """The base class of buffers: a ring of the newest `capacity` elements, each with one value per field.

    `insert` and `sample` check their arguments and copy. A training loop binds the same operations to its own arrays
    once, with `writer`, `draw` and `reader`.

    Attributes:
        storage: One `(capacity, *shape)` array for each field.
        cursor: The next slot to write, and the count of elements held.
        indices: The slots that the last `draw` chose.
        weights: Their importance weights, or None if all elements count alike.
    """

    weights: Array | None = None
    draw: Call
    """Samples a batch's slots into `indices`. A subclass assigns it, or implements it as a method."""

    def __init__(
        self, batch_size: int, capacity: int, shapes: Sequence[Any], types: Sequence[Any], *, seed: int | None = None
    ) -> None:
        if batch_size < 1 or capacity < 1:
            raise InputError(f"A buffer cannot have capacity {capacity} and batch size {batch_size}. Use 1 or more.")
        if len(shapes) != len(types) or not shapes:
            raise InputError(f"A buffer was given {len(shapes)} shapes and {len(types)} types. Give both per field.")
        fields = [(as_shape(shape), as_dtype(dtype)) for shape, dtype in zip(shapes, types, strict=True)]
        size = (capacity + batch_size) * sum(math.prod(shape) * dtype.itemsize for shape, dtype in fields)
        require_memory(size, f"A buffer of {capacity:,} elements in batches of {batch_size:,}", "Make it smaller.")
        self.batch_size, self.capacity = batch_size, capacity
        self.storage = tuple(zeros((capacity, *shape), dtype) for shape, dtype in fields)
        self.cursor = np.zeros(2, np.int64)
        self.indices = np.zeros(batch_size, np.int64)
        self.random = streams(seed)
        self._element = self.allocate(1)
        self._accepted: object = None  # the shapes and types that `insert` last checked

    @classmethod
    def from_config(
        cls, sample_size: int, capacity: int, shapes: Sequence[Any], types: Sequence[Any], **params: Any
    ) -> "Buffer":
        """Build the buffer of a `replay_buffer` section. `params` has `seed` and the section's own."""
        return cls(sample_size, capacity, shapes, types, **params)

    def allocate(self, rows: int) -> tuple[Array, ...]:
        """Return an array of `rows` elements for each field."""
        return tuple(zeros((rows, *field.shape[1:]), field.dtype) for field in self.storage)

    def writer(self, rows: Sequence[Array | None], advance: bool = True) -> Call:
        """Return a function that appends the current contents of `rows`: one `(count, *shape)` array per field.

        Fields given as None are left alone. Elements are completed by a call with `advance`, so some fields can be
        written before a step and the others after it.
        """
        given = [(field, array) for field, array in zip(self.storage, rows, strict=True) if array is not None]
        counts = {len(array) for _, array in given}
        if len(counts) != 1 or max(counts) > self.capacity:
            raise InputError(f"Cannot write {counts} rows at once. Give all fields one count, {self.capacity} at most.")
        return bind_append([field for field, _ in given], [array for _, array in given], self.cursor, advance)

    def reader(self, into: Sequence[Array | None]) -> Call:
        """Return a function that copies the elements at `indices` into `into`, skipping fields given as None."""
        given = [(array, field) for array, field in zip(into, self.storage, strict=True) if array is not None]
        if any(len(array) != self.batch_size for array, _ in given):
            raise InputError(f"A batch has {self.batch_size} rows. Read it into arrays of that length.")
        return bind_gather([array for array, _ in given], [field for _, field in given], self.indices)

    def insert(self, exp: Sequence[Any]) -> tuple[Array, ...]:
        """Append one element, overwriting the oldest when full, and return the whole storage."""
        values: list[Any] = [given if isinstance(given, _NUMPY) else as_array(given) for given in exp]
        if (layout := [(value.shape, value.dtype) for value in values]) != self._accepted:
            self._check(values)
            self._accepted = layout
        for index, row in enumerate(self._element):
            row[...] = values[index]
        self._insert()
        return self.storage

    def _check(self, values: Sequence[Array]) -> None:
        if len(values) != len(self.storage):
            raise InputError(f"An element has {len(self.storage)} fields, not {len(values)}. Give one value for each.")
        for index, (row, value) in enumerate(zip(self._element, values, strict=True)):
            fits = value.shape == row.shape[1:] or value.size == row.size == 1
            if not (fits and np.can_cast(value.dtype, row.dtype, "same_kind")):
                raise InputError(
                    f"Field {index} holds {row.dtype} of shape {row.shape[1:]}, not {value.dtype} of shape "
                    f"{value.shape}. Convert the value, or change the buffer's shapes and types."
                )

    @functools.cached_property
    def _insert(self) -> Call:
        return self.writer(self._element)

    def sample(self) -> tuple[Array, ...]:
        """Sample a batch, and return a new `(batch_size, *shape)` array for each field."""
        if not self.size():
            raise InputError("The buffer is empty. Insert elements before sampling.")
        self.draw()
        return tuple(field.take(self.indices, axis=0) for field in self.storage)

    def get_item(self, index: int) -> tuple[Array, ...]:
        """Return a copy of one element: 0 is the oldest and -1 the newest."""
        size, index = self.size(), int(as_array(index).item())
        if not -size <= index < size:
            raise IndexError(f"The buffer holds {size} elements, so it has none at {index}.")
        slot = (self.cursor[0] - size + index % size) % self.capacity
        return tuple(field[slot, ...].copy() for field in self.storage)

    def size(self) -> int:
        """Return the number of elements stored."""
        return self.cursor.item(1)

    def full(self) -> bool:
        """Return whether the buffer is full, so that the next element overwrites the oldest."""
        return self.size() == self.capacity

    def reset(self) -> bool:
        """Empty the buffer."""
        self.cursor[...] = 0
        return True

    def state_parts(self) -> Mapping[str, Any]:
        held = {str(index): field[: self.size()] for index, field in enumerate(self.storage)}
        return {"cursor": self.cursor, "random": self.random, "fields": held}

    def restore_state(self, state: State) -> None:
        restore({"cursor": self.cursor}, state)  # first, since it says how much of each field was saved
        if not 0 <= self.cursor[0] < self.capacity or self.size() not in (self.cursor[0], self.capacity):
            self.reset()
            raise InputError(f"The saved buffer had another capacity than {self.capacity}. Use the one it had.")
        super().restore_state(state)

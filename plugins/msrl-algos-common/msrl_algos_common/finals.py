"""Keeps the last observation of each episode that a buffer still holds."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from msrl_core.arrays import Array
from msrl_core.kernels import kernel
from msrl_core.kernels.rows import copy_bytes
from msrl_core.state import State, Stateful


class Finals(Stateful):
    """A ring that grows when it must. Episode number `n` is at row `n % len(ring)`.

    Args:
        live: The arrays that rows are like.
        lifetime: How many written slots it takes for the buffer to forget an episode.

    Attributes:
        addresses: Where each array's ring begins, then the rings' length. Kernels read it, so it is kept up to date.
    """

    def __init__(self, live: Sequence[Array], lifetime: int) -> None:
        self._lifetime, self._count = lifetime, 0
        self._rings = [np.zeros((0, *array.shape[1:]), array.dtype) for array in live]
        self._written, self._row_bytes = np.zeros(0, np.int64), np.array([array[:1].nbytes for array in live])
        self.addresses = np.zeros(len(live) + 1, np.int64)
        self._resize(1)

    def add(self, addresses: Array, copies: Sequence[int], written: int, numbers: Array) -> None:
        """Keep these rows of contiguous arrays like `live`, and put the number of each in its row of `numbers`.

        Args:
            addresses: Where each array begins.
            written: How many of the buffer's slots have ever been written.
        """
        size, count = len(self._written), len(copies)
        if count > size or (count and self._written[(self._count + count - 1) % size] > written - self._lifetime):
            self._resize(size + size // 8 + count)
        rows = np.array(copies, np.int64)
        _copy_rows(self.addresses, addresses, self._row_bytes, rows, self._count, numbers, self._written, written)
        self._count += count

    def take(self, numbers: Array) -> list[Array]:
        """Return the rows with these numbers, for each array."""
        return [ring.take(numbers % len(ring), axis=0) for ring in self._rings]

    def state_parts(self) -> Mapping[str, Any]:
        rings = {str(index): ring for index, ring in enumerate(self._rings)}
        return {"count": np.array(self._count), "written": self._written, "rings": rings}

    def restore_state(self, state: State) -> None:
        self._count = 0
        self._resize(len(state["written"]))
        super().restore_state(state)
        self._count = int(state["count"])

    def _resize(self, size: int) -> None:
        held = np.arange(max(self._count - len(self._written), 0), self._count)

        def moved(ring: Array, empty: Any) -> Array:
            grown = np.full((size, *ring.shape[1:]), empty, ring.dtype)
            grown[held % size] = ring[held % max(len(ring), 1)]
            return grown

        self._rings = [moved(ring, 0) for ring in self._rings]
        self._written = moved(self._written, -self._lifetime)
        self.addresses[...] = [*(ring.ctypes.data for ring in self._rings), size]


@kernel
def _copy_rows(
    rings: Array, sources: Array, sizes: Array, copies: Array, first: int, numbers: Array, stamps: Array, written: int
) -> None:
    for index in range(len(copies)):
        copy, row = copies[index], (first + index) % len(stamps)
        for leaf in range(len(sources)):
            copy_bytes(rings[leaf] + row * sizes[leaf], sources[leaf] + copy * sizes[leaf], sizes[leaf])
        numbers[copy], stamps[row] = first + index, written

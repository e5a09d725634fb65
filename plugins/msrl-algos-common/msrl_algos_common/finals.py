"""Keeps the last observation of each episode that a buffer still holds."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from msrl_core.arrays import Array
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
        self._written = np.zeros(0, np.int64)
        self.addresses = np.zeros(len(live) + 1, np.int64)
        self._resize(1)

    def add(self, arrays: Sequence[Array], copy: int, written: int) -> int:
        """Keep row `copy` of `arrays` and return its number. `written` counts the buffer's slots ever written."""
        size = len(self._written)
        if self._count >= size and self._written[self._count % size] > written - self._lifetime:
            self._resize(size + size // 8 + 1)
        row = self._count % len(self._written)
        for ring, array in zip(self._rings, arrays, strict=True):
            ring[row] = array[copy]
        self._written[row] = written
        self._count += 1
        return self._count - 1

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

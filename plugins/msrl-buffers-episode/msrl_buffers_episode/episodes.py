"""Replay of whole episodes, stored and dealt end to end, without padding."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.core import Buffer
from msrl_core.kernels import Call, below, bind, kernel


class EpisodeBuffer(Buffer):
    """Replays whole episodes, packed into sequences of a fixed length.

    A batch is `[sequence, lanes]`, flattened, where a lane is one sequence. Each is filled with uniformly sampled
    episodes, one after another, and its last episode is truncated where it ends. An element added by `insert` is an
    episode of one step.

    Attributes:
        last: For each row of the batch, whether the next row of its lane belongs to another episode or there is none.
    """

    def __init__(
        self,
        batch_size: int,
        capacity: int,
        shapes: Sequence[Any],
        types: Sequence[Any],
        *,
        seed: int | None = None,
        sequence: int = 1,
    ) -> None:
        if batch_size % sequence or capacity < sequence:
            raise InputError(
                f"Sequences of {sequence} steps do not fit batches of {batch_size} and a capacity of {capacity}. Make "
                "the batch a multiple of the sequence, and the capacity no less than it."
            )
        super().__init__(batch_size, capacity, shapes, types, seed=seed)
        self._continues, self.last = np.zeros(capacity, np.bool_), np.zeros(batch_size, np.bool_)
        lanes = self.indices.reshape(sequence, -1), self.last.reshape(sequence, -1)
        self.draw = bind(_pack, *lanes, self._continues, self.cursor, self.random)

    def add_episode(self, fields: Sequence[Array]) -> None:
        """Append one episode, given as a `(steps, *shape)` array for each field."""
        write = super().writer(fields)
        self._continues[self._next_slots(len(fields[0]))] = np.arange(len(fields[0])) > 0
        write()

    def writer(self, rows: Sequence[Array | None], advance: bool = True) -> Call:
        write, count = super().writer(rows, advance), next(len(array) for array in rows if array is not None)

        def write_single_steps() -> None:
            self._continues[self._next_slots(count)] = False
            write()

        return write_single_steps

    def state_parts(self) -> Mapping[str, Any]:
        return {**super().state_parts(), "continues": self._continues[: self.size()]}

    def _next_slots(self, count: int) -> Array:
        return (self.cursor[0] + np.arange(count)) % self.capacity


@kernel
def _pack(batch: Array, last: Array, continues: Array, cursor: Array, random: Array) -> None:
    """An episode whose first step has been overwritten is never drawn."""
    for lane in range(batch.shape[1]):
        slot, ended = 0, True
        for step in range(len(batch)):
            if ended:
                slot = below(random, 0, cursor[1])
                while continues[slot]:
                    slot = below(random, 0, cursor[1])
            batch[step, lane] = slot
            slot = slot + 1 if slot + 1 < len(continues) else 0
            ended = slot == cursor[0] or not continues[slot]
            last[step, lane] = ended or step == len(batch) - 1

"""Rollout storage: filled in order of time, read as shuffled minibatches."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.core import Buffer
from msrl_core.kernels import below, bind, kernel


class RolloutBuffer(Buffer):
    """Stores a rollout, and samples minibatches without replacement, reshuffling after each epoch.

    Every batch is full: one that runs past the end of a pass begins the next.

    Args:
        copies: The environments written side by side. Step `t` of copy `i` is slot `t * copies + i`.
        sequence: Sample runs of this many consecutive steps of one copy. A batch is then `[sequence, runs]`, flattened.
        group: Sample this many neighbouring copies together, such as a team's agents.
    """

    def __init__(
        self,
        batch_size: int,
        capacity: int,
        shapes: Sequence[Any],
        types: Sequence[Any],
        *,
        seed: int | None = None,
        copies: int = 1,
        sequence: int = 1,
        group: int = 1,
    ) -> None:
        if batch_size % sequence or capacity % (sequence * copies):
            raise InputError(
                f"Sequences of {sequence} steps do not fit batches of {batch_size} and {capacity} slots in {copies} "
                "copies. Make the batch and each copy's share of the slots multiples of the sequence."
            )
        if copies % group or batch_size % (sequence * group):
            raise InputError(
                f"Groups of {group} do not fit {copies} copies and batches of {batch_size // sequence} sequences. "
                "Make both multiples of the group."
            )
        super().__init__(batch_size, capacity, shapes, types, seed=seed)
        self.sequence = sequence
        self._order = np.zeros(capacity // (sequence * group), np.int64)
        self._dealing = np.zeros(2, np.int64)  # the next place in `_order`, and how many runs it holds
        batch = self.indices.reshape(sequence, -1, group)
        self.draw = bind(_deal, batch, self._order, self._dealing, self.cursor, copies, self.random)

    def reset(self) -> bool:
        self._dealing[...] = 0
        return super().reset()

    def state_parts(self) -> Mapping[str, Any]:
        return {**super().state_parts(), "order": self._order, "dealing": self._dealing}


@kernel
def _deal(batch: Array, order: Array, dealing: Array, cursor: Array, copies: int, random: Array) -> None:
    """The Fisher-Yates shuffle, one card at a time."""
    sequence, _, group = batch.shape
    groups = copies // group
    runs = cursor[1] // group if sequence == 1 else max(cursor[1] // (sequence * copies), 1) * groups
    place = dealing[0]
    if dealing[1] != runs:
        place = 0
        for run in range(runs):
            order[run] = run // groups * sequence * copies + run % groups * group
    for column in range(batch.shape[1]):
        pick = place + below(random, 0, runs - place)
        order[place], order[pick] = order[pick], order[place]
        for step in range(sequence):
            for member in range(group):
                batch[step, column, member] = order[place] + step * copies + member
        place = place + 1 if place + 1 < runs else 0
    dealing[0], dealing[1] = place, runs

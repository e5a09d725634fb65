"""Prioritized experience replay: Schaul et al. 2016, arXiv:1511.05952, the proportional variant."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from msrl_buffers_priority import tree
from msrl_core import InputError, TrainingError
from msrl_core.arrays import Array, as_array, zeros
from msrl_core.core import Buffer
from msrl_core.kernels import Call, bind


class PriorityReplayBuffer(Buffer):
    """Prioritized experience replay, which samples an element in proportion to its mass, `priority ** alpha`.

    A new element gets the greatest mass seen so far.

    An importance weight is `(size * probability) ** -beta`, divided by the greatest such value in the batch, as in
    the paper's experiments. Dividing by the greatest in the buffer would let one error of 0 shrink every weight.

    Attributes:
        beta: An array of one element, which a schedule may write to.
    """

    weights: Array

    def __init__(
        self,
        alpha: float,
        beta: float,
        capacity: int,
        sample_size: int,
        shapes: Sequence[Any],
        dtypes: Sequence[Any],
        seed0: int | None = 0,
        seed1: int = 0,
    ) -> None:
        if not (0 <= alpha <= 1 and 0 <= beta <= 1):
            raise InputError(f"alpha is {alpha} and beta is {beta}. Each must be from 0 to 1.")
        super().__init__(sample_size, capacity, shapes, dtypes, seed=None if seed0 is None else seed0 + (seed1 << 64))
        self.alpha, self.beta, self.weights = float(alpha), np.array([beta], np.float32), zeros(sample_size)
        self._tree = tree.Tree(capacity)
        batch = self.indices, self.weights, zeros(tree.FAN + 1)
        self.draw = bind(tree.draw, *self._tree.arrays, self.beta, self.random, *batch)

    @classmethod
    def from_config(
        cls, sample_size: int, capacity: int, shapes: Sequence[Any], types: Sequence[Any], **params: Any
    ) -> "PriorityReplayBuffer":
        seed = params.pop("seed", None)
        layout = {"capacity": capacity, "sample_size": sample_size, "shapes": shapes, "dtypes": types}
        return cls(**{"alpha": 0.6, "beta": 0.4, "seed0": seed, **layout, **params})

    def writer(self, rows: Sequence[Array | None], advance: bool = True) -> Call:
        write = super().writer(rows, advance)
        if not advance:
            return write
        slots = np.zeros(next(len(array) for array in rows if array is not None), np.int64)
        add = bind(tree.add_newest, *self._tree.arrays, self._tree.greatest, self.cursor, self.capacity, slots)

        def write_and_add() -> None:
            write()
            add()

        return write_and_add

    def prioritiser(self, priorities: Array, indices: Array | None = None) -> Call:
        """Return a function that sets the priorities of the last batch, or of `indices`, from the array's contents."""
        slots = self.indices if indices is None else indices
        if priorities.shape != slots.shape:
            raise InputError(f"There are {priorities.size} priorities for {slots.size} elements. Give one for each.")
        update = bind(tree.set_priorities, *self._tree.arrays, self._tree.greatest, self.alpha, slots, priorities)

        def checked_update() -> None:
            if not update():
                raise TrainingError("A priority is NaN or infinite, so none was changed. Check the loss.")

        return checked_update

    def push(self, *transition: Any) -> None:
        """Append one element, given as one argument for each field."""
        self.insert(transition)

    def sample(self) -> tuple[Array, ...]:
        """Sample a batch, and return its slots, their importance weights, and then an array for each field."""
        fields = super().sample()
        return (self.indices.copy(), self.weights.copy(), *fields)

    def update_priorities(self, indices: Any, priorities: Any) -> None:
        """Set the priorities of the slots that `sample` returned."""
        slots, values = as_array(indices).astype(np.int64).reshape(-1), as_array(priorities).reshape(-1)
        if slots.size and slots.view(np.uint64).max() >= self.size():  # a negative slot is huge without its sign
            raise InputError(
                f"The buffer has {self.size()} slots in use, not all of {slots}. Pass those from `sample`."
            )
        if slots.size == values.size == self.batch_size:
            bound_slots, bound_values, update = self._batch_update
            bound_slots[...], bound_values[...] = slots, values
        else:
            update = self.prioritiser(values.astype(np.float32), slots)
        update()

    @functools.cached_property
    def _batch_update(self) -> tuple[Array, Array, Call]:
        """Binding costs more than updating a batch, so the usual size is bound once."""
        slots, values = np.zeros_like(self.indices), zeros(self.batch_size)
        return slots, values, self.prioritiser(values, slots)

    def reset(self) -> bool:
        self._tree.sums[...], self._tree.greatest[...] = 0, 1
        return super().reset()

    def destroy(self) -> None:
        """Empty the buffer. Its memory is freed with the object."""
        self.reset()

    def state_parts(self) -> Mapping[str, Any]:
        return {**super().state_parts(), "sums": self._tree.sums, "greatest": self._tree.greatest}

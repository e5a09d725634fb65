"""Replay for a model with memory: windows of consecutive steps, each begun from the memory that the actor had.

As in R2D2 (Kapturowski et al. 2019), the first steps of a window are a burn-in, which only brings that stale memory up
to date. A window runs on across the end of an episode, where the memory is wiped, so no row is padding and the first
steps of an episode are drawn as often as any others.
"""

from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from msrl_algos_common.experience import map_field
from msrl_algos_common.replay import Batch, Replay
from msrl_core.arrays import Array, zeros
from msrl_core.kernels import Call, bind, kernel
from msrl_core.kernels.rows import bind_append, bind_gather
from msrl_core.system.memory import require_memory
from msrl_evaluation.agents import View

_SHARE_OF_WORST = 0.9  # in a window's priority, beside its mean error


class WindowReplay(Replay):
    """Each slot that the buffer draws is the first that its window learns from.

    Rows are `[steps, windows]`, flattened: the burn-in, the `sequence`, and what its last n-step return needs.

    Attributes:
        observations, done: Those of every row.
        first: The memory before each window's first row.
        batch, steps: The rows that are learned from. Those beyond the newest step have a weight of 0.
    """

    single_transitions, in_windows = False, True

    def __init__(self, params: Mapping[str, Any], view: View, choice: Array) -> None:
        super().__init__(params, view, choice)
        assert view.memory is not None
        buffer, width, config = self.buffer, view.memory.shape[1], params["config"]
        what, advice = f"Keeping {buffer.capacity:,} memories", "Lower algorithm.buffer_size."
        require_memory(4 * buffer.capacity * width, what, advice)
        self._memories, self.first = zeros((buffer.capacity, width)), zeros((buffer.batch_size, width))
        write_slot, write_memory = self.before, bind_append([self._memories], [view.memory], buffer.cursor, False)
        self.before = lambda: (write_slot(), write_memory())
        self.observations, self.done = self.batch.observation, zeros(len(self._rows), bool)
        self._sampling += [
            bind_gather([self.done], [self.slots.done], self._rows),
            bind_gather([self.first], [self._memories], self._rows[: buffer.batch_size]),
        ]
        learned = slice(config.burn_in * buffer.batch_size, (config.burn_in + config.sequence) * buffer.batch_size)
        self.batch = Batch(*(map_field(itemgetter(learned), field) for field in self.batch))
        self.mask = map_field(itemgetter(learned), self.mask)
        assert self.batch.weight is not None
        self.rows, self.steps = self.rows[learned], self.steps[learned]
        self._learned = self.batch.weight.reshape(config.sequence, -1)

    def bind_choice(self, params: Mapping[str, Any]) -> tuple[Array, Array, list[Call]]:
        buffer, config = self.buffer, params["config"]
        shape = config.burn_in + config.sequence + config.n_step - 1, buffer.batch_size
        rows, weights = np.zeros(shape, np.int64), zeros(shape)
        self._rows = rows.reshape(-1)
        importance = np.ones(buffer.batch_size, np.float32) if buffer.weights is None else buffer.weights
        ring = buffer.cursor, buffer.capacity, self.copies
        lay_out = bind(_lay_out, rows, weights, buffer.indices, importance, *ring, config.burn_in)
        return self._rows, weights.reshape(-1), [buffer.draw, lay_out]

    def prioritiser(self, errors: Array) -> Call:
        priorities = zeros(self.buffer.batch_size)
        pool = bind(_pool, priorities, errors.reshape(self._learned.shape), self._learned)
        prioritise = super().prioritiser(priorities)
        return lambda: (pool(), prioritise())

    def refresh(self, memories: Array) -> None:
        """Pass on the memory after each row of `batch`. The buffer's own are the actor's, and stay."""
        for hook in self.replacing_hooks():
            hook.refresh(memories)

    def state_parts(self) -> Mapping[str, Any]:
        return {**super().state_parts(), "memories": self._memories[: self.buffer.size()]}


@kernel
def _lay_out(
    rows: Array,
    weights: Array,
    drawn: Array,
    importance: Array,
    cursor: Array,
    capacity: int,
    copies: int,
    burn_in: int,
) -> None:
    """Write the slots of each window. It begins no earlier than the oldest step, and repeats the newest."""
    oldest, held = cursor[0] if cursor[1] == capacity else 0, cursor[1] // copies
    for window in range(len(drawn)):
        age = (drawn[window] - oldest) % capacity
        start = max(age // copies - burn_in, 0)
        for step in range(len(rows)):
            rows[step, window] = (oldest + min(start + step, held - 1) * copies + age % copies) % capacity
            weights[step, window] = importance[window] if start + step < held else 0.0


@kernel
def _pool(priorities: Array, errors: Array, weights: Array) -> None:
    for window in range(len(priorities)):
        worst, total, count = 0.0, 0.0, 0
        for step in range(len(errors)):
            if weights[step, window]:
                worst, total, count = max(worst, errors[step, window]), total + errors[step, window], count + 1
        priorities[window] = _SHARE_OF_WORST * worst + (1 - _SHARE_OF_WORST) * total / max(count, 1)

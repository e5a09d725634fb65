"""Turns replayed windows into a batch of memories, so that a loss for single transitions learns a recurrent model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mindspore import nn

from msrl_algos_common.memory.recurrent import Recurrent
from msrl_algos_common.memory.through_time import Excerpt, ThroughTime, Unroll
from msrl_algos_common.memory.windows import WindowReplay
from msrl_algos_common.model import Model
from msrl_algos_common.updates import Descent
from msrl_core.arrays import Array, zeros
from msrl_core.engine import Bound, Input


class ReplayedMemories:
    """Runs each of a model's memories, and those of its target networks, over the windows.

    Attributes:
        batch: The windows' batch, with the memory after each observation in that observation's place.
    """

    def __init__(self, model: Model, windows: WindowReplay, burn_in: int) -> None:
        self._model, self._windows, self._burn_in = model, windows, burn_in
        rows, self._lanes = len(windows.steps), len(windows.first)
        self._seen, self._next_seen = (zeros((rows, 2 * model.memory_size)) for _ in range(2))
        self.batch = windows.batch._replace(observation=self._seen, next_observation=self._next_seen)  # type: ignore[arg-type]
        self._learned = np.arange(rows) + burn_in * self._lanes
        self._parts: list[_Part] = []

    def bind_update(
        self, loss: nn.Cell, descent: Descent, rate: Array, inputs: Sequence[Input], into: Sequence[Array | None]
    ) -> Bound | None:
        """Return a step of `descent` through time, or None if it trains no memory."""
        remember, trained = self._model.remember, set(map(id, descent.weights))
        positions = [i for i in remember.origins if trained.intersection(map(id, remember.grus[i].get_parameters()))]
        if not positions:
            return None
        if inputs[0] is not self._seen:
            raise ValueError("A loss that trains a memory must take batch.observation first.")
        part = self._add(remember.part(positions), 0)
        excerpt = Excerpt(self._seen, self._burn_in, part.columns)
        learn = ThroughTime(part.unroll, loss, descent, rate, inputs[1:], excerpt, into)
        return Bound(learn.run, learn.outputs)

    def bind_the_rest(self) -> None:
        """Attach the memories that no update trains, the targets' among them."""
        model, bound = self._model, {origin for part in self._parts for origin in part.unroll.remember.origins}
        if positions := [i for i in model.remember.origins if i not in bound]:
            self._add(model.remember.part(positions), 0)
        for target in model.target_memories:
            self._add(target, model.memory_size)

    def run(self) -> None:
        """Fill in `batch` from the windows just drawn."""
        last_steps = self._learned + (self._windows.steps - 1) * self._lanes
        learned = slice(self._learned[0], self._learned[-1] + 1)
        for part in self._parts:
            part.first[...] = self._windows.first[:, part.stored]
            part.unroll.run()
            self._seen[:, part.columns] = part.unroll.memories[learned]
            part.unroll.memories.take(last_steps, 0, part.carry, "clip")
            part.step_on()  # the next observation may be an episode's last, which no row of a window holds
            self._next_seen[:, part.columns] = part.carry
        self._windows.refresh(self._seen[:, : self._model.memory_size])

    def _add(self, remember: Recurrent, offset: int) -> "_Part":
        self._parts.append(_Part(self._model, remember, self._windows, offset))
        return self._parts[-1]


class _Part:
    """Some of the memories, which lie at `stored` in the actor's and at `columns` in a batch's."""

    def __init__(self, model: Model, remember: Recurrent, windows: WindowReplay, offset: int) -> None:
        self.stored, self.columns = (_as_index(np.array(remember.columns()) + start) for start in (0, offset))
        self.first, self.carry = (zeros((len(rows), remember.size)) for rows in (windows.first, windows.steps))
        self.unroll = Unroll(model.engine, remember, windows.observations, self.first, windows.done)
        self.step_on = model.engine.bind(remember, windows.batch.next_observation, self.carry, into=[self.carry]).run


def _as_index(columns: Array) -> Any:
    return slice(columns[0], columns[-1] + 1) if (np.diff(columns) == 1).all() else columns

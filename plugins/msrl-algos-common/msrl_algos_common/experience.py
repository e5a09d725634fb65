"""How an actor's steps reach a buffer."""

import math
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from msrl_algos_common.finals import Finals
from msrl_core.arrays import Array, Shape
from msrl_core.core import Buffer
from msrl_core.environment import Space
from msrl_core.kernels import Call
from msrl_core.kernels.rows import row_table
from msrl_core.state import Stateful
from msrl_evaluation.agents import View

__all__ = ["Field", "Layout"]


class Field(NamedTuple):
    """One array of a buffer."""

    shape: Shape = ()
    dtype: Any = np.float32


OUTCOME = {
    "reward": Field(),
    "done": Field((), np.bool_),
    "terminated": Field((), np.bool_),
    "episode": Field((), np.int32),
}
"""What came of a step. Where it is `done`, `episode` is the number of its observation among the finals."""


def mask_field(masks: Space | None) -> Field | None:
    """A buffer has a field for masks only if the environment gives them."""
    return None if masks is None else Field(masks.shape, np.bool_)


def choice_field(actions: Space) -> Field:
    """A choice is an action as networks know it: flat, counted from 0 if discrete, from -1 to 1 if bounded."""
    return Field((math.prod(actions.shape),), np.int32 if actions.is_discrete else np.float32)


class Layout:
    """Names the fields of a buffer. A name stands for one field, for a list of them, or for none."""

    def __init__(self, **fields: Field | list[Field] | None) -> None:
        self._fields = fields

    def section(self, capacity: int, batch_size: int) -> dict[str, Any]:
        """Return a `replay_buffer` section that lacks only its type."""
        fields = self.ordered(**self._fields)
        shapes, types = [field.shape for field in fields], [field.dtype for field in fields]
        return {"capacity": capacity, "sample_size": batch_size, "data_shape": shapes, "data_type": types}

    def named(self, arrays: Sequence[Array]) -> SimpleNamespace:
        """Return `arrays`, one for each field, by name."""
        rest, named = iter(arrays), SimpleNamespace()
        for name, field in self._fields.items():
            setattr(named, name, tuple(next(rest) for _ in field) if isinstance(field, list) else field and next(rest))
        return named

    def ordered(self, **given: Any) -> list[Any]:
        """Return one entry for each field: what is given under its name, or None."""
        flat: list[Any] = []
        for name, field in self._fields.items():
            if isinstance(field, list):
                flat += given.get(name) or [None] * len(field)
            elif field:
                flat.append(given.get(name))
        return flat


class Experience(Stateful):
    """Records an actor's steps in a buffer. The learner is handed this object, and reads its batches from it.

    Args:
        params: The actor's.
        view: The arrays that the policy reads.
        layout: The buffer's fields, which include those of `OUTCOME` and `choice`.
        extra: What else belongs with an episode's last observation, as `(its live array, its final array)`.

    Attributes:
        before: Called before the policy chooses, when `view` is what it is about to see. A subclass sets it.
        after: Called after the step.
        slots: The buffer's storage, by name.
        live: The leaves of the present observation, then the extra array if there is one.
    """

    before: Call

    def __init__(
        self, params: Mapping[str, Any], view: View, choice: Array, layout: Layout, extra: tuple[Any, Any]
    ) -> None:
        env, self._progress = params["collect_environment"], params["progress"]
        self.buffer: Buffer = params["replay_buffer"]
        self.copies, self.slots, result = env.number, layout.named(self.buffer.storage), env.result
        self.live = tuple(array for array in (*view.observation, extra[0]) if array is not None)
        self._final = (*env.observation_space.leaves(result.final_state), extra[1])[: len(self.live)]
        self._addresses = row_table(self.live, self._final)[:, :2].T.copy()  # of the one, and of the other
        self.finals = Finals(self.live, self.buffer.capacity)
        outcome = {"reward": result.reward, "done": result.done, "terminated": result.terminated}
        self.after = self.buffer.writer(layout.ordered(choice=choice, remembered=view.memory, **outcome))

    def end(self, copies: list[int]) -> None:
        """Keep the final observations of these copies, whose episodes the step just recorded ended."""
        self._keep(self._addresses[1], copies)

    def truncate(self, running: list[int]) -> None:
        """Mark the step last recorded as truncated, for copies whose episodes are being abandoned."""
        if self.buffer.size():
            self._newest(self.slots.done)[running] = True
            self._keep(self._addresses[0], running)

    def state_parts(self) -> Mapping[str, Any]:
        return {"finals": self.finals}

    def _keep(self, addresses: Array, copies: list[int]) -> None:
        self.finals.add(addresses, copies, self._progress.steps, self._newest(self.slots.episode))

    def _newest(self, field: Array) -> Array:
        return field[(self.buffer.cursor.item(0) - self.copies) % self.buffer.capacity :][: self.copies]

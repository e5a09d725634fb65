"""The fields of a buffer, and the code that stores an actor's steps in them."""

import math
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from msrl_core.arrays import Array, Shape
from msrl_core.core import Buffer
from msrl_core.environment import Space
from msrl_core.kernels import Call, kernel
from msrl_core.kernels.rows import copy_bytes, row_table
from msrl_core.state import State, Stateful
from msrl_evaluation.agents import View

__all__ = ["BatchSource", "Field", "Layout", "choice_field", "map_field"]


class Field(NamedTuple):
    """The shape and dtype of one field of a buffer."""

    shape: Shape = ()
    dtype: Any = np.float32


OUTCOME = {
    "reward": Field(),
    "done": Field((), np.bool_),
    "terminated": Field((), np.bool_),
    "episode": Field((), np.int32),
}
"""What came of a step. Where it is `done`, `episode` is the number of its observation among the finals, or `IDLE`."""
IDLE = -1
"""Marks a step that only reset its copy. It is stored as a truncated episode, and is not to be learned from."""


def mask_field(masks: Space | None) -> Field | None:
    """A buffer has a field for masks only if the environment gives them."""
    return None if masks is None else Field(masks.shape, np.bool_)


def choice_field(actions: Space) -> Field:
    """Return the field for a choice: a flat action, counted from 0 if discrete and in [-1, 1] if bounded."""
    return Field((math.prod(actions.shape),), np.int32 if actions.is_discrete else np.float32)


def map_field(function: Callable[[Array], Array], field: Any) -> Any:
    """Apply `function` to each array in a field of a batch, which may be an array, a tuple of arrays or None."""
    return tuple(map(function, field)) if isinstance(field, tuple) else None if field is None else function(field)


class Layout:
    """Maps names to the fields of a buffer. A name may stand for one field, a list of fields, or none."""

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


class BatchSource(Stateful):
    """What a `ReplayLearner` learns from: replayed transitions, whole episodes or a data set.

    Attributes:
        batch: The arrays that `sample` refills.
        mask: The action mask at `batch.observation`, if it keeps one apart from the batch.
        buffer: The buffer that it samples, or None for a data set.
        hooks: Its `Hook`s, by name.
        in_windows: Whether a batch is windows of consecutive steps, for a recurrent model.
    """

    batch: Any
    mask: Array | None = None
    buffer: Any = None
    hooks: Any = MappingProxyType({})
    in_windows = False

    def sample(self) -> None:
        """Sample a new batch into `batch`."""
        raise NotImplementedError


class Experience(Stateful):
    """Records an actor's steps in a buffer. The learner is handed this object, and reads its batches from it.

    Args:
        params: The actor's, with `reward`, the array of rewards to learn from, and `log_prob` if it records those.
        view: The arrays that the policy reads.
        layout: The buffer's fields, which include those of `OUTCOME` and `choice`.
        extras: What else belongs with an episode's last observation, each as `(its live array, its final array)`.

    Attributes:
        before: Called before the policy chooses, when `view` is what it is about to see. A subclass sets it.
        after: Called after the step.
        slots: The buffer's storage, by name.
        live: The leaves of the present observation, then the extra arrays that there are.
        idle: The environment's array of that name, or None if no step is ever idle.
        reward: The rewards that `after` stores.
        hooks: Its `Hook`s, by name.
    """

    before: Call

    def __init__(
        self, params: Mapping[str, Any], view: View, choice: Array, layout: Layout, *extras: tuple[Any, Any]
    ) -> None:
        env, self._progress = params["collect_environment"], params["progress"]
        self.buffer: Buffer = params["replay_buffer"]
        self.copies, self.slots, result = env.number, layout.named(self.buffer.storage), env.result
        given = [extra for extra in extras if extra[0] is not None]
        self.live = (*view.observation, *(live for live, _ in given))
        self._final = (*env.observation_space.leaves(result.final_state), *(final for _, final in given))
        self._addresses = row_table(self.live, self._final)[:, :2].T.copy()  # of the one, and of the other
        self.idle = result.idle
        self.finals = Finals(self.live, self.buffer.capacity)
        self.reward, self.hooks = params.get("reward", result.reward), dict[str, Any]()
        outcome = {"reward": self.reward, "done": result.done, "terminated": result.terminated}
        decided = {"choice": choice, "remembered": view.memory, "log_prob": params.get("log_prob")}
        self.after = self.buffer.writer(layout.ordered(**decided, **outcome))

    def end(self, copies: list[int]) -> None:
        """Keep the final observations of these copies, whose episodes the step just recorded ended."""
        self._keep(self._addresses[1], copies)
        if self.idle is not None:
            self._newest(self.slots.episode)[self.idle] = IDLE

    def truncate(self, running: list[int]) -> None:
        """Mark the step last recorded as truncated, for copies whose episodes are being abandoned."""
        if self.buffer.size():
            self._newest(self.slots.done)[running] = True
            self._keep(self._addresses[0], running)
        for hook in self.hooks.values():
            hook.truncate()

    def state_parts(self) -> Mapping[str, Any]:
        return {"finals": self.finals, "hooks": self.hooks}

    def _keep(self, addresses: Array, copies: list[int]) -> None:
        self.finals.add(addresses, copies, self._progress.steps, self._newest(self.slots.episode))

    def _newest(self, field: Array) -> Array:
        return field[(self.buffer.cursor.item(0) - self.copies) % self.buffer.capacity :][: self.copies]


class Finals(Stateful):
    """The last observation of each episode that a buffer still holds, in a ring that grows when it must.

    Episode number `n` is at row `n % len(ring)`.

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

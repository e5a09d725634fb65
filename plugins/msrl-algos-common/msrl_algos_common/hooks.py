"""Hooks, which record extra data at each step and edit batches before they are learned from."""

from collections.abc import Mapping
from typing import Any

from msrl_core.arrays import Array, zeros
from msrl_core.state import Stateful
from msrl_core.system.memory import require_memory

__all__ = ["Hook"]


class Hook(Stateful):
    """The base class of hooks, which record extra data at each step or edit batches before an update.

    Each table that a recipe's `hooks()` returns is built as `cls(experience, params, **settings)`, and the hooks are
    called in that order.

    Args:
        experience: The `Replay` or `Rollout` that it belongs to.
        params: The actor's, with `config`, `collect_environment`, `policy_and_network`, `progress` and its own `seed`.
    """

    acts_remotely = False
    """Whether it supports remote actors. It then gets no `info`, and steps may arrive in any order."""
    values: Array
    """Optional: an array from `allocate`, which a loss can read if a `RolloutLearner` lists the hook in `recorded`."""

    def __init__(self, experience: Any, params: Mapping[str, Any]) -> None:
        self.experience = experience

    def record(self) -> None:
        """Called after each step, before it is stored in `next_slots()`. It may change `experience.reward`."""

    def end(self, copies: list[int]) -> None:
        """Called when the step that was just stored ended the episodes of these `copies`."""

    def truncate(self) -> None:
        """Called when all unfinished episodes are abandoned, and every copy is about to be reset."""

    def edit(self) -> None:
        """Edit the training data in place, before an update.

        That is `experience.batch`, which replay has drawn from the slots `experience.rows`, or a rollout's advantages.
        """

    def metrics(self) -> dict[str, float]:
        """Return extra metrics to log, by name."""
        return {}

    def allocate(self, shape: tuple[int, ...] = (), dtype: Any = "float32") -> Array:
        """Return an array with a row of this shape for each slot of the buffer."""
        capacity = self.experience.buffer.capacity
        require_memory(capacity * zeros(shape, dtype).nbytes, type(self).__name__, "Lower algorithm.buffer_size.")
        return zeros((capacity, *shape), dtype)

    def next_slots(self) -> slice:
        """Return the slots that the step being recorded goes to, one for each copy."""
        first = self.experience.buffer.cursor.item(0)
        return slice(first, first + self.experience.copies)

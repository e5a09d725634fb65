"""The base of hooks, which record more of each step and edit what is learned from."""

from collections.abc import Mapping
from typing import Any

from msrl_core.arrays import Array, zeros
from msrl_core.state import Stateful
from msrl_core.system.memory import require_memory

__all__ = ["Hook"]


class Hook(Stateful):
    """Built as `cls(experience, params, **settings)` for each table that a recipe's `hooks()` returns, in that order.

    Args:
        experience: The `Replay` or `Rollout` that it belongs to.
        params: The actor's, with `config`, `collect_environment`, `policy_and_network`, `progress` and its own `seed`.
    """

    acts_remotely = False
    """Whether it works when workers act by themselves. It then sees no `info`, and steps may come in any order."""
    values: Array
    """Optional: an array from `allocate`, which a loss can read if a `RolloutLearner` lists the hook in `recorded`."""

    def __init__(self, experience: Any, params: Mapping[str, Any]) -> None:
        self.experience = experience

    def record(self) -> None:
        """See the step just taken, before it is stored in `next_slots()`. It may change `experience.reward`."""

    def end(self, copies: list[int]) -> None:
        """The step just stored ended the episodes of these copies."""

    def truncate(self) -> None:
        """The episodes under way are being abandoned, and every copy begins anew."""

    def edit(self) -> None:
        """Change what is about to be learned from, in place.

        That is `experience.batch`, which replay has drawn from the slots `experience.rows`, or a rollout's advantages.
        """

    def metrics(self) -> dict[str, float]:
        """Return figures to log beside the learner's."""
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

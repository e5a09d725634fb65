"""The rated opponents of a run."""

from collections.abc import Callable, Iterator

import numpy as np

from msrl_core.state import State, Stateful
from msrl_evaluation.agents import BoundAgent
from msrl_runs.loading import PolicyCopy
from msrl_selfplay.weights import detached, flatten, unflatten

OUTCLASSED = 400.0
"""A fixed opponent that is rated this far below an earlier policy no longer counts. In a game with many draws, a good
player takes less from a random one than Elo's model expects, so it would pull down a rating that should stay level."""


class Ladder(Stateful):
    """Holds the policy that was last evaluated, and the highest rated before it. A rating, once given, stays.

    Args:
        weights: Returns the weights that are being trained. Without it, only fixed opponents are rated.
        copy: Plays the earlier policies.

    Attributes:
        fixed: The ratings of the fixed opponents, once they have played each other.
        is_open: Whether `add` has any effect.
    """

    def __init__(self, weights: Callable[[], State] | None = None, copy: PolicyCopy | None = None) -> None:
        self.fixed, self.is_open = list[float](), True
        self._weights, self._copy = weights, copy
        self._ratings, self._policies = list[float](), list[State]()

    def earlier(self) -> Iterator[tuple[float, BoundAgent]]:
        """Yield each earlier policy's rating, and an agent that plays it until the next is yielded."""
        for rating, weights in zip(self._ratings, self._policies, strict=True):
            assert self._copy
            self._copy.load(weights)
            yield rating, self._copy.agent

    def add(self, rating: float) -> None:
        """Enter the present policy."""
        if self._weights and self.is_open:
            kept = slice(1, 2) if self._ratings[1:] >= self._ratings[:1] else slice(1)
            self._ratings = [*self._ratings[kept], rating]
            self._policies = [*self._policies[kept], detached(self._weights())]

    def counts(self, rating: float) -> bool:
        """Return whether games against a fixed opponent with this rating still tell how strong a policy is."""
        return rating > max(self._ratings, default=rating) - OUTCLASSED

    def save_state(self) -> State:
        return {"fixed": np.array(self.fixed), "ratings": np.array(self._ratings)} | flatten("policies", self._policies)

    def restore_state(self, state: State) -> None:
        self.fixed, self._ratings = state["fixed"].tolist(), state["ratings"].tolist()
        self._policies = unflatten("policies", state)

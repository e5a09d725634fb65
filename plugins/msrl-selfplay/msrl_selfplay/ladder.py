"""The rated opponents of a run."""

from collections.abc import Callable, Iterator

import numpy as np

from msrl_core.state import State, Stateful
from msrl_evaluation.agents import BoundAgent
from msrl_runs.loading import PolicyCopy
from msrl_selfplay.weights import detached, flatten, unflatten

KEPT = 2
"""How many of the policies that were last evaluated stay on the ladder."""


class Ladder(Stateful):
    """A rating never changes once it is given, so the scores of a run's evaluations compare.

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
            self._ratings = [*self._ratings, rating][-KEPT:]
            self._policies = [*self._policies, detached(self._weights())][-KEPT:]

    def save_state(self) -> State:
        return {"fixed": np.array(self.fixed), "ratings": np.array(self._ratings)} | flatten("policies", self._policies)

    def restore_state(self, state: State) -> None:
        self.fixed, self._ratings = state["fixed"].tolist(), state["ratings"].tolist()
        self._policies = unflatten("policies", state)

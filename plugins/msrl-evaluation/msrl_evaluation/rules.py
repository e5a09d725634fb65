"""Policies that were not trained: a user's function of one observation, and random play."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.engine import Bound
from msrl_core.environment import BatchedEnvironment, Spaces
from msrl_evaluation.agents import BoundAgent, View

__all__ = ["RandomAgent", "RuleAgent"]

_MASK = "action_mask"


class RuleAgent(BoundAgent):
    """Calls `rule` with each copy's observation, in the form in which `env` gives it, and checks the action."""

    def __init__(self, rule: Callable[[Any], Any], env: BatchedEnvironment, name: str) -> None:
        super().__init__(env.spaces)
        self._rule, self._name = rule, name
        self._mask_was_observed = env.config.get("mask_source") == f'obs["{_MASK}"]'

    def bind(self, query: str, view: View, into: Array | None = None) -> Bound:
        if query not in ("action", "sample"):
            return super().bind(query, view, into)
        actions = self.spaces.action.zeros(len(view.observation[0])) if into is None else into

        def choose() -> None:
            for copy, observation in enumerate(self._observations(view)):
                actions[copy] = self._checked(self._rule(observation), None if view.mask is None else view.mask[copy])

        return Bound(choose, (actions,))

    def _observations(self, view: View) -> Iterator[Any]:
        """Yield copies, which a rule may change or keep. Single values become Python's numbers."""
        rows = zip(*(leaf.copy() if leaf.ndim > 1 else leaf.tolist() for leaf in view.observation), strict=True)
        for copy, row in enumerate(rows):
            observation = self.spaces.observation.assemble(iter(row))
            if self._mask_was_observed and view.mask is not None:  # the adapter has taken it out
                observation.setdefault(_MASK, view.mask[copy].astype(np.int8))
            yield observation

    def _checked(self, given: Any, mask: Array | None) -> Array:
        """A continuous action is not held to its bounds: the environment does with it what it would for the user."""
        space = self.spaces.action
        try:
            action = space.pack(given).astype(np.float64).reshape(space.shape)
        except (TypeError, ValueError):
            raise self._refusal(given, f"Return one action of {space}") from None
        if not np.isfinite(action).all():
            raise self._refusal(given, "Return finite numbers")
        if categories := space.categories:
            chosen = action.reshape(*space.batch_shape, -1)[..., : len(space.sizes)]
            index = chosen - categories.low.ravel()
            if not ((index >= 0) & (chosen < categories.high.ravel()) & (index % 1 == 0)).all():
                raise self._refusal(given, f"Return one action of {space}, whose `high` is exclusive")
            if mask is not None and not np.take_along_axis(mask, space.starts + index.astype(int), -1).all():
                raise self._refusal(given, "The action mask forbids that. Return a legal action")
        return action

    def _refusal(self, given: Any, fix: str) -> InputError:
        return InputError(f"{self._name} returned {given!r:.200}. {fix}.")


class RandomAgent(BoundAgent):
    """Draws each action uniformly from the legal ones."""

    def __init__(self, spaces: Spaces, seed: int = 0) -> None:
        super().__init__(spaces)
        self._seed = seed

    def bind(self, query: str, view: View, into: Array | None = None) -> Bound:
        if query not in ("action", "sample"):
            return super().bind(query, view, into)
        actions = self.spaces.action.zeros(len(view.observation[0])) if into is None else into
        return Bound(_Draw(self.spaces, view.mask, actions, self._seed), (actions,))


class _Draw:
    """Writes random actions. An `Evaluator` calls `seed`, so that its scores repeat."""

    def __init__(self, spaces: Spaces, mask: Array | None, actions: Array, seed: int) -> None:
        batch = (len(actions), *spaces.action.batch_shape)
        self._space = spaces.action.with_batch(batch) if mask is None else spaces.action
        self._mask, self._actions = mask, actions
        self.seed(seed)

    def __call__(self) -> None:
        self._actions[...] = self._space.sample(self._generator, self._mask)

    def seed(self, seed: int) -> None:
        self._generator = np.random.default_rng([seed, 1])  # not the stream of an environment with the same seed

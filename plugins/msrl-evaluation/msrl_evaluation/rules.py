"""Policies that were not trained: a user's function of one observation, and random play."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.engine import Bound
from msrl_core.environment import BatchedEnvironment, Space, Spaces
from msrl_core.kernels import Call, bind, kernel
from msrl_evaluation.agents import BoundAgent, SeededCall, View

__all__ = ["RandomAgent", "RuleAgent"]

_MASK = "action_mask"
_FIXES = (
    "Return an action of finite numbers",
    "Return one action of {}, whose `high` is exclusive",
    "The action mask forbids that. Return a legal action",
)


class RuleAgent(BoundAgent):
    """An agent that calls the function `rule` on each copy's raw observation, and validates the action."""

    def __init__(self, rule: Callable[[Any], Any], env: BatchedEnvironment, name: str) -> None:
        super().__init__(env.spaces)
        self._rule, self._name = rule, name
        self._mask_was_observed = env.config.get("mask_source") == f'obs["{_MASK}"]'

    def bind(self, query: str, view: View, into: Array | None = None) -> Bound:
        if query not in ("action", "sample"):
            return super().bind(query, view, into)
        space, rule = self.spaces.action, self._rule
        actions = space.zeros(len(view.observation[0])) if into is None else into
        proposed = np.zeros(actions.shape)
        returned: list[Any] = [None] * len(actions)
        find_fault = _bind_check(space, proposed, view.mask)

        def choose() -> None:
            for copy, observation in enumerate(self._observations(view)):
                given = returned[copy] = rule(observation)
                try:
                    proposed[copy] = (
                        given if type(given) is int and not space.shape else space.pack(given).reshape(space.shape)
                    )
                except (TypeError, ValueError):
                    raise InputError(f"{self._name} returned {given!r:.200}. Return one action of {space}.") from None
            if fault := find_fault():
                row, kind = divmod(fault - 1, len(_FIXES))
                action = returned[row // math.prod(space.batch_shape)]
                raise InputError(f"{self._name} returned {action!r:.200}. {_FIXES[kind].format(space)}.")
            actions[...] = proposed

        return Bound(choose, (actions,))

    def _observations(self, view: View) -> Any:
        """Return copies, which a rule may change or keep. Single values become Python's numbers."""
        leaves = [leaf.copy() if leaf.ndim > 1 else leaf.tolist() for leaf in view.observation]
        if isinstance(space := self.spaces.observation, Space):
            return leaves[0]
        observations = [space.assemble(iter(row)) for row in zip(*leaves, strict=True)]
        if self._mask_was_observed and view.mask is not None:  # the adapter has taken it out
            for observation, mask in zip(observations, view.mask.astype(np.int8), strict=True):
                observation.setdefault(_MASK, mask)
        return observations


class RandomAgent(BoundAgent):
    """An agent that samples uniformly from the legal actions."""

    def __init__(self, spaces: Spaces, seed: int = 0) -> None:
        super().__init__(spaces)
        self._seed = seed

    def bind(self, query: str, view: View, into: Array | None = None) -> Bound:
        if query not in ("action", "sample"):
            return super().bind(query, view, into)
        actions = self.spaces.action.zeros(len(view.observation[0])) if into is None else into
        space, generator = self.spaces.action, np.random.default_rng(0)
        space = space.with_batch((len(actions), *space.batch_shape)) if view.mask is None else space

        def draw() -> None:
            actions[...] = space.sample(generator, view.mask)

        def seed(seed: int) -> None:  # not the stream of an environment with the same seed
            generator.bit_generator.state = np.random.default_rng([seed, 1]).bit_generator.state

        seed(self._seed)
        return Bound(SeededCall([draw], seed), (actions,))


def _bind_check(space: Space, actions: Array, mask: Array | None) -> Call:
    """A continuous action is not held to its bounds: the environment does with it what it would for the user."""
    rows, categories = len(actions) * math.prod(space.batch_shape), space.categories
    low = np.array(categories.low.ravel() if categories else (), np.int64)
    legal = np.zeros((rows, 0), np.bool_) if mask is None else mask.reshape(rows, -1)
    return bind(
        _find_fault, actions.reshape(rows, -1), low, np.array(space.sizes if categories else (), np.int64), legal
    )


@kernel
def _find_fault(actions: Array, low: Array, sizes: Array, legal: Array) -> int:
    """Return 0, or 1 + 3 * the first bad row + the index of its fix in `_FIXES`. Discrete features come first."""
    for row in range(len(actions)):
        start = 0
        for i in range(actions.shape[1]):
            if not np.isfinite(actions[row, i]):
                return 1 + 3 * row
            if i < len(sizes):
                index = actions[row, i] - low[i]
                if not 0 <= index < sizes[i] or index != int(index):
                    return 2 + 3 * row
                if legal.shape[1] and not legal[row, start + int(index)]:
                    return 3 + 3 * row
                start += sizes[i]
    return 0

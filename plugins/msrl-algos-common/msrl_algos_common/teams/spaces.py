"""What one agent of a team sees and does, and whether the team learns, is frozen or follows a script."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msrl_algos_common.config import NeuralConfig
from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.discovery import installed_registry
from msrl_core.environment import DictSpace, Space, Spaces

__all__ = ["state_slices"]

LARGE_TEAM = 10
Script = Callable[[Any, Any, np.random.Generator], Array]
"""Maps a team's observations and masks, each `[copies, agents, ...]`, and a generator, to its actions."""


def teams_of(spaces: Spaces) -> dict[str, tuple[int, ...]]:
    """Return each team's agents. An environment that names no teams has one, called `team`."""
    return dict(spaces.teams) or {"team": tuple(range(spaces.action.batch_shape[0]))}


def state_slices(spaces: Spaces) -> int:
    """Return among how many rows one global state is split, given the spaces of a row."""
    parts = spaces.observation.parts if isinstance(spaces.observation, DictSpace) else {}
    shown = parts.get("global_state")
    return parts["agent"].num_values if shown is not None and shown != spaces.global_state else 1


def agent_spaces(spaces: Spaces, agents: int, shows_state: bool, config: NeuralConfig) -> Spaces:
    """Return the spaces of one row: its observation, its place in its team and, if shown, the global state.

    Without a global state of the environment's, a team's observations side by side stand in for it.
    In a large team a row holds a slice of a vector state, unless a user's network is to read it.
    """
    leaves = spaces.observation.leaf_spaces
    state = spaces.global_state or Space(agents * sum(math.prod(leaf.feature_shape) for leaf in leaves), np.float32)
    seen = spaces.observation.assemble(leaf.with_batch(()) for leaf in leaves)
    parts = {"observation": seen, "agent": Space((), np.int32, 0, agents)}
    splits = agents >= LARGE_TEAM and config.network is None and config.preprocessing > 1
    sliced = splits and len(state.shape) == 1 and state.np_dtype == np.float32 and state.shape[0] > agents
    shown = Space(math.ceil(state.shape[0] / agents), np.float32) if sliced else state
    observation = DictSpace(parts | ({"global_state": shown} if shows_state else {}))
    action, mask = spaces.action.with_batch(()), spaces.mask and spaces.mask.with_batch(())
    return Spaces(observation, action, mask=mask, global_state=state, episode_limit=spaces.episode_limit)


def roles_of(config: Any, spaces: Spaces) -> dict[str, str | Script]:
    """Return for each team `learn`, `frozen` or its script."""
    return {name: _role(name, config.teams.get(name, "learn"), spaces) for name in teams_of(spaces)}


class Scripted:
    """Writes a script's actions for `agents` into `action`, from the whole environment's leaves and mask."""

    def __init__(
        self, script: Script, agents: Sequence[int], spaces: Spaces, seen: Sequence[Any], action: Array, seed: int
    ) -> None:
        self._script, self._agents, self._spaces, self._action = script, list(agents), spaces, action
        self._leaves, self._mask = seen
        self.generator = np.random.default_rng(seed)

    def __call__(self) -> None:
        agents, space = self._agents, self._spaces.action
        observation = self._spaces.observation.assemble(leaf[:, agents] for leaf in self._leaves)
        mask = None if self._mask is None else self._mask[:, agents]
        actions = np.asarray(self._script(observation, mask, self.generator))
        shape = (len(self._action), len(agents), *space.feature_shape)
        if actions.shape != shape or not np.all((actions >= space.low) & (actions <= space.high - space.is_discrete)):
            raise InputError(f"A team's script returned {actions!r:.80}. Return shape {shape}, within {space}.")
        self._action[:, agents] = actions


def _role(team: str, given: Any, spaces: Spaces) -> str | Script:
    if isinstance(given, str) and given.lower() in ("learn", "frozen", "random"):
        return _at_random(spaces) if given.lower() == "random" else given.lower()
    try:
        script = installed_registry().find("policy", given).load()
        inspect.signature(script).bind(None, None, None)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"algorithm.teams.{team} must be learn, frozen, random, "
            f"or a function of (observation, mask, generator): {error}"
        ) from None
    return script


def _at_random(spaces: Spaces) -> Script:
    space = spaces.action

    def choose(observation: Any, mask: Array | None, generator: np.random.Generator) -> Array:
        if mask is None:
            return space.with_batch(spaces.observation.leaves(observation)[0].shape[:2]).sample(generator)
        return space.best(generator.random(mask.shape) + mask)

    return choose

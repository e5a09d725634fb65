"""How each team plays: it learns, is frozen, or follows a script."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msrl_algos_common.teams.spaces import teams_of
from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.discovery import installed_registry
from msrl_core.environment import Spaces

Script = Callable[[Any, Any, np.random.Generator], Array]
"""Maps a team's observations and masks, each `[copies, agents, ...]`, and a generator, to its actions."""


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
        actions = space.pack(self._script(observation, mask, self.generator))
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
        return space.sample(generator, mask)

    return choose

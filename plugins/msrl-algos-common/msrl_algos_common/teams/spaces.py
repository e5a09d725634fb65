"""The observation and action spaces of one agent of a team."""

import math

import numpy as np

from msrl_algos_common.config import NeuralConfig
from msrl_core.environment import DictSpace, Space, Spaces

LARGE_TEAM = 10


def teams_of(spaces: Spaces) -> dict[str, tuple[int, ...]]:
    """Return each team's agents. An environment that names no teams has one, called `team`."""
    return dict(spaces.teams) or {"team": tuple(range(spaces.action.batch_shape[0]))}


def state_slices(spaces: Spaces) -> int:
    """Return the number of rows over which one global state is split, given the spaces of a row."""
    parts = spaces.observation.parts if isinstance(spaces.observation, DictSpace) else {}
    shown = parts.get("global_state")
    return parts["agent"].num_values if shown is not None and shown != spaces.global_state else 1


def agent_spaces(spaces: Spaces, agents: int, observed: int, shows_state: bool, config: NeuralConfig) -> Spaces:
    """Return the spaces of one row: its observation, its place among `agents` and, if shown, the global state.

    Without a global state of the environment's, the observations of `observed` agents side by side stand in for it.
    In a large team a row holds a slice of a vector state, unless a user's network is to read it.
    """
    leaves = spaces.observation.leaf_spaces
    state = spaces.global_state or Space(observed * sum(math.prod(leaf.feature_shape) for leaf in leaves), np.float32)
    seen = spaces.observation.with_batch(())
    parts = {"observation": seen, "agent": Space((), np.int32, 0, agents)}
    splits = agents >= LARGE_TEAM and config.network is None and config.preprocessing > 1
    sliced = splits and len(state.shape) == 1 and state.np_dtype == np.float32 and state.shape[0] > agents
    shown = Space(math.ceil(state.shape[0] / agents), np.float32) if sliced else state
    observation = DictSpace(parts | ({"global_state": shown} if shows_state else {}))
    action, mask = spaces.action.with_batch(()), spaces.mask and spaces.mask.with_batch(())
    return Spaces(observation, action, mask=mask, global_state=state, episode_limit=spaces.episode_limit)

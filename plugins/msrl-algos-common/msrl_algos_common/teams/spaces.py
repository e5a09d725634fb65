"""What one agent of a team sees and does."""

import math

import numpy as np

from msrl_core.environment import DictSpace, Space, Spaces


def teams_of(spaces: Spaces) -> dict[str, tuple[int, ...]]:
    """Return each team's agents. An environment that names no teams has one, called `team`."""
    return dict(spaces.teams) or {"team": tuple(range(spaces.action.batch_shape[0]))}


def agent_spaces(spaces: Spaces, agents: int, shows_state: bool) -> Spaces:
    """Return the spaces of one row: its observation, its place in its team and, if shown, the global state.

    Without a global state of the environment's, a team's observations side by side stand in for it.
    """
    leaves = spaces.observation.leaf_spaces
    state = spaces.global_state or Space(agents * sum(math.prod(leaf.feature_shape) for leaf in leaves), np.float32)
    seen = spaces.observation.assemble(leaf.with_batch(()) for leaf in leaves)
    parts = {"observation": seen, "agent": Space((), np.int32, 0, agents)}
    observation = DictSpace(parts | ({"global_state": state} if shows_state else {}))
    return Spaces(
        observation,
        spaces.action.with_batch(()),
        mask=spaces.mask and spaces.mask.with_batch(()),
        global_state=state,
        episode_limit=spaces.episode_limit,
    )

"""What the simulator and the real game have in common: SMAC's spaces, `config` and `info`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_core import InputError
from msrl_core.environment import Environment, Space


def declare_spaces(env: Environment, agents: int, actions: int, features: int, state_features: int) -> None:
    """Give `env` the spaces of a team with a shared reward."""
    env.observation_space = Space(features, np.float32, batch_shape=agents)
    env.action_space = Space((), np.int32, 0, actions, batch_shape=agents)
    env.mask_space = Space(actions, np.bool_, batch_shape=agents)
    env.global_state_space = Space(state_features, np.float32)


def team_config(env: Environment, limit: int) -> Mapping[str, Any]:
    """Return the facts that both environments give as their `config`."""
    assert env.global_state_space is not None
    return {
        "episode_limit": limit,
        "num_agent": env.action_space.shape[0],
        "global_observation_dim": env.global_state_space.shape[0],
        "log_info": ["win_rate"],
    }


def outcome(won: int, dead_allies: int, dead_enemies: int) -> dict[str, Any]:
    """Return the `info` of a battle's last step."""
    return {"win_rate": float(won), "battle_won": bool(won), "dead_allies": dead_allies, "dead_enemies": dead_enemies}


def illegal_action(who: str, action: int, mask: Any) -> InputError:
    """Return the error for an action that `mask` forbids."""
    if not np.any(mask):
        return InputError("The battle has not begun. Call `reset` before `step`.")
    return InputError(
        f"{who} cannot take the action {action} now. Its legal actions are {np.flatnonzero(mask).tolist()}: "
        "choose among those that the action mask allows."
    )

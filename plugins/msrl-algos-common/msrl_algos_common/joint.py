"""Enumerates a discrete action space, for algorithms that keep one Q-value for each action."""

import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.environment import Space

__all__ = ["JointActions"]

MOST_ACTIONS = 4096


class JointActions:
    """Every combination of an action's features, the last feature changing fastest.

    Attributes:
        actions: `[count, *shape]`: each combination as the environment takes it.
        columns: `[count, features]`: the entries of a mask that must all be true for it to be legal.
    """

    def __init__(self, space: Space) -> None:
        if not space.is_discrete:
            raise InputError(
                f"Q-values need discrete actions, but the environment takes {space}. "
                "Choose an algorithm for continuous actions, such as ppo or sac."
            )
        self.count = space.num_values
        if self.count > MOST_ACTIONS:
            raise InputError(
                f"The actions make {self.count:,} combinations, but Q-values are kept for {MOST_ACTIONS:,} at most. "
                "Choose an algorithm that treats each action dimension separately, such as ppo."
            )
        choices = np.indices(space.sizes).reshape(len(space.sizes), -1).T
        self.actions: Array = np.ascontiguousarray(choices.reshape(-1, *space.shape) + space.low, space.np_dtype)
        self.columns: Array = np.ascontiguousarray(choices + space.starts)

"""Tasks with goals. They need no msrl, so that peers can import them."""

from typing import Any

import gymnasium
import numpy as np


def fetch_reach() -> gymnasium.Env[Any, Any]:
    """Return Gymnasium-Robotics' FetchReach."""
    return gymnasium.make("gymnasium_robotics:FetchReach-v4")


class BitFlipping(gymnasium.Env[Any, Any]):
    """Each action flips one bit, until the bits match a random goal or there have been as many steps as bits.

    It is the task of Andrychowicz et al. 2017, arXiv:1707.01495.
    """

    def __init__(self, bits: int = 20) -> None:
        self.size, row = bits, gymnasium.spaces.MultiBinary(bits)
        self.observation_space = gymnasium.spaces.Dict(observation=row, achieved_goal=row, desired_goal=row)
        self.action_space = gymnasium.spaces.Discrete(bits)

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        """Return 0 at the goal and -1 elsewhere, for one step or a batch."""
        return (achieved_goal == desired_goal).all(axis=-1) - 1.0

    def compute_terminated(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        """Return whether the goal is reached."""
        return (achieved_goal == desired_goal).all(axis=-1)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.bits, self.goal = self.np_random.integers(2, size=(2, self.size), dtype=np.int8)
        self.time = 0
        return self._observe(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.bits[action] ^= 1
        self.time += 1
        reached = bool(self.compute_terminated(self.bits, self.goal, {}))
        return self._observe(), reached - 1.0, reached, self.time == self.size, {"is_success": reached}

    def _observe(self) -> dict[str, Any]:
        return {"observation": self.bits.copy(), "achieved_goal": self.bits.copy(), "desired_goal": self.goal.copy()}

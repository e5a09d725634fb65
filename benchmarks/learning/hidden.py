"""Classic tasks whose velocities are hidden, so that they need a memory."""

from typing import Any

import gymnasium
import numpy as np


class _Positions(gymnasium.ObservationWrapper[Any, Any, Any]):
    task: str
    shown: tuple[int, ...]

    def __init__(self) -> None:
        super().__init__(gymnasium.make(self.task))
        whole: Any = self.env.observation_space
        self.observation_space = gymnasium.spaces.Box(self.observation(whole.low), self.observation(whole.high))

    def observation(self, observation: Any) -> Any:
        return np.take(observation, self.shown)


class CartPolePositions(_Positions):
    """CartPole-v1, showing the cart's position and the pole's angle."""

    task, shown = "CartPole-v1", (0, 2)


class PendulumAngle(_Positions):
    """Pendulum-v1, showing the cosine and the sine of its angle."""

    task, shown = "Pendulum-v1", (0, 1)

"""Tasks that need a memory, deep exploration or a limit."""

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


class DeepSea(gymnasium.Env[Any, Any]):
    """The task of Osband et al. 2020, arXiv:1908.03568: a diver sinks one row a step, moving left or right.

    Only moving right at every step finds the reward of 1. Which action does so differs from cell to cell, so random
    play finds it once in `2 ** size` episodes. The paper's `cost` of moving right all the way is 0.01.
    """

    def __init__(self, size: int = 20, cost: float = 0.0) -> None:
        self.size, self.right = size, np.random.default_rng(0).integers(2, size=(size, size))
        self.cost = cost
        self.observation_space = gymnasium.spaces.Discrete((size + 1) * (size + 2) // 2)
        self.action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.row = self.column = 0
        return 0, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        right = bool(action == self.right[self.row, self.column])
        self.row, self.column = self.row + 1, self.column + 1 if right else max(self.column - 1, 0)
        reward = (self.column == self.size) - self.cost * right / self.size
        return self.row * (self.row + 1) // 2 + self.column, reward, self.row == self.size, False, {}


class Throttle(gymnasium.Env[Any, Any]):
    """Each of 20 steps earns the throttle times a price that rises to 1, and costs the throttle's square.

    Under a limit on that cost, the best throttle is in proportion to the price, by the Cauchy-Schwarz inequality.
    """

    PRICES = np.linspace(0.05, 1, 20)
    observation_space = action_space = gymnasium.spaces.Box(0, 1, (1,))

    @classmethod
    def best_return(cls, limit: float) -> float:
        """Return the constrained optimum, for a limit of at most 7."""
        return float(np.sqrt(limit * np.square(cls.PRICES).sum()))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.time = 0
        return self.PRICES[:1].astype(np.float32), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        throttle, price, self.time = float(action[0]), self.PRICES[self.time], self.time + 1
        next_price = self.PRICES.take([self.time], mode="clip").astype(np.float32)
        return next_price, price * throttle, self.time == len(self.PRICES), False, {"cost": throttle**2}

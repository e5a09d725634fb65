"""A shop that orders one product each morning. It is plain Gymnasium: nothing here imports msrl."""

from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium import spaces

Observation = dict[str, Any]

PRICE, COST, HOLDING = 5.0, 3.0, 0.2
"""The price of a unit that is sold, and the costs of ordering one and of keeping one overnight."""
WEEK = (0.7, 0.7, 0.8, 0.9, 1.2, 1.6, 1.1)
"""Demand from Monday to Sunday, as a share of its mean."""


class Inventory(gymnasium.Env[Observation, int]):
    """The action is the number of units to order, and the reward is the day's profit. Unmet demand is lost.

    Args:
        demand: The mean of the daily demand, which is Poisson.
        lead_time: The days from an order to its arrival.
        capacity: The most units that may be in stock and on order together.
        largest_order: The most units in one order.
    """

    def __init__(self, demand: float = 4, lead_time: int = 2, capacity: int = 30, largest_order: int = 12) -> None:
        self.demand, self.lead_time, self.capacity = demand, lead_time, capacity
        self.orders = np.arange(largest_order + 1)
        self.action_space = spaces.Discrete(largest_order + 1)  # type: ignore[assignment]
        self.observation_space = spaces.Dict(
            stock=spaces.Box(0, capacity, (1,)),
            on_order=spaces.Box(0, largest_order, (lead_time,)),
            weekday=spaces.Discrete(7),
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self.stock, self.on_order = self.capacity // 3, [0] * self.lead_time
        self.weekday = int(self.np_random.integers(7))
        return self._observe(), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if action > self._room():
            raise ValueError(f"There is room for {self._room()} units, not {action}.")
        self.on_order.append(int(action))
        self.stock += self.on_order.pop(0)
        wanted = int(self.np_random.poisson(self.demand * WEEK[self.weekday]))
        sold = min(wanted, self.stock)
        self.stock -= sold
        self.weekday = (self.weekday + 1) % 7
        profit = PRICE * sold - COST * action - HOLDING * self.stock
        return self._observe(), profit, False, False, {"wanted": wanted, "sold": sold}

    def action_masks(self) -> Any:
        """Return the action mask, which allows the orders that fit in the shop."""
        return self.orders <= self._room()

    def _room(self) -> int:
        return self.capacity - self.stock - sum(self.on_order)

    def _observe(self) -> Observation:
        return {
            "stock": np.array([self.stock], np.float32),
            "on_order": np.array(self.on_order, np.float32),
            "weekday": self.weekday,
        }


class FillRate(gymnasium.Wrapper[Observation, int, Observation, int]):
    """Adds `info["fill_rate"]`: the share of the episode's demand that was met, after the first `warm_up` days."""

    def __init__(self, env: gymnasium.Env[Observation, int], warm_up: int = 0) -> None:
        super().__init__(env)
        self.warm_up = warm_up

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, dict[str, Any]]:
        self.days = self.wanted = self.sold = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: int) -> tuple[Observation, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.days += 1
        if self.days > self.warm_up:
            self.wanted += info["wanted"]
            self.sold += info["sold"]
        info["fill_rate"] = self.sold / self.wanted if self.wanted else 1.0
        return observation, reward, terminated, truncated, info

"""Gymnasium tasks with a size to turn up. Their own steps cost little, so that msrl's share of the time shows."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

Outcome = tuple[Any, float, bool, bool, dict[str, Any]]
_KEPT = 64


class Noise(gymnasium.Env[Any, Any]):
    """Shows observations that it drew in advance, and pays random rewards, in episodes of `length` steps.

    Args:
        width: The size of the observation, or of each of its parts.
        keys: If above 0, the observation is a Dict of that many parts, and every third one is Discrete.
        entities: If above 0, the observation has that many rows.
        actions: "discrete", "multi-discrete", "box", or "dict" for a mixture of Discrete and Box parts.
        size: How many values, dimensions or parts the action has.
        masked: Whether `info` has a mask for the Discrete action.
        costs: How many costs `info` reports.
    """

    difficulty = 0.0

    def __init__(
        self,
        *,
        width: int = 12,
        keys: int = 0,
        entities: int = 0,
        actions: str = "discrete",
        size: int = 5,
        masked: bool = False,
        costs: int = 0,
        length: int = 100,
    ) -> None:
        self.observation_space = _box((entities, width) if entities else (width,))
        if keys:
            self.observation_space = spaces.Dict(_mixture(keys, width))
        self.action_space = {
            "discrete": lambda: spaces.Discrete(size),
            "multi-discrete": lambda: spaces.MultiDiscrete([5] * size),
            "box": lambda: _box((size,)),
            "dict": lambda: spaces.Dict(_mixture(size, 2)),
        }[actions]()
        self.observation_space.seed(0)
        rng = np.random.default_rng(0)
        self.length, self.time = length, 0
        self.observations = [self.observation_space.sample() for _ in range(_KEPT)]
        self.rewards = rng.normal(size=_KEPT).tolist()
        self.infos: list[dict[str, Any]] = [{f"cost{i}": rng.random() for i in range(costs)} for _ in range(_KEPT)]
        for info in self.infos if masked else ():
            info["action_mask"] = rng.permutation(size) % 2 == 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.time, self.first = 0, int(self.np_random.integers(_KEPT))
        return self.observations[self.first], dict(self.infos[self.first])

    def step(self, action: Any) -> Outcome:
        self.time += 1
        at = (self.first + self.time) % _KEPT
        return self.observations[at], self.rewards[at], False, self.time == self.length, dict(self.infos[at])


class Reach(gymnasium.Env[Any, Any]):
    """Moves a point towards a goal for `length` steps, with the goal convention of Gymnasium-Robotics."""

    def __init__(self, length: int = 50) -> None:
        self.observation_space = spaces.Dict(
            dict.fromkeys(("observation", "achieved_goal", "desired_goal"), _box((3,)))
        )
        self.action_space, self.length = _box((3,)), length

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        """Return 0 near the goal and -1 elsewhere, for one step or a batch."""
        return (np.linalg.norm(achieved_goal - desired_goal, axis=-1) < 0.1) - 1.0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.time, (self.place, self.goal) = 0, self.np_random.uniform(-1, 1, (2, 3)).astype(np.float32)
        return self._observe(), {}

    def step(self, action: Any) -> Outcome:
        self.time, self.place = self.time + 1, np.clip(self.place + 0.05 * action, -1, 1)
        reward = float(self.compute_reward(self.place, self.goal, {}))
        return self._observe(), reward, False, self.time == self.length, {}

    def _observe(self) -> dict[str, Any]:
        return {"observation": self.place, "achieved_goal": self.place, "desired_goal": self.goal}


def crowd_parallel(agents: int = 5, length: int = 50) -> Any:
    """Return a PettingZoo task in which each agent plays its own `Noise`."""
    from pettingzoo import ParallelEnv  # type: ignore[import-untyped]

    class Crowd(ParallelEnv):
        def __init__(self) -> None:
            self.metadata, self.task = {"name": "crowd"}, Noise(length=length)
            self.possible_agents = [f"agent_{i}" for i in range(agents)]

        def observation_space(self, agent: str) -> Any:
            return self.task.observation_space

        def action_space(self, agent: str) -> Any:
            return self.task.action_space

        def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
            self.agents = self.possible_agents[:]
            return dict.fromkeys(self.agents, self.task.reset(seed=seed)[0]), {name: {} for name in self.agents}

        def step(self, actions: Any) -> tuple[Any, ...]:
            outcome = [dict.fromkeys(self.agents, value) for value in self.task.step(0)]
            self.agents = [] if self.task.time == length else self.agents
            return tuple(outcome)

    return Crowd()


def _box(shape: tuple[int, ...]) -> spaces.Box:
    return spaces.Box(-1, 1, shape, np.float32)


def _mixture(parts: int, width: int) -> dict[str, spaces.Space[Any]]:
    return {f"part{i}": spaces.Discrete(4) if i % 3 == 2 else _box((width,)) for i in range(parts)}

"""MountainCar: Moore (1990), with three actions or a continuous throttle."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from msrl_core.arrays import Array
from msrl_core.environment import Space
from msrl_envs_classic.twin import Twin, clip
from msrl_envs_compiled import Dynamics

LEFT, RIGHT = -1.2, 0.6
GOAL, CONTINUOUS_GOAL = 0.5, 0.45
TOP_SPEED = 0.07
GRAVITY = 0.0025


def _reset(car: Any, settings: Any, rng: Generator) -> Array:
    car.physics[0] = rng.uniform(-0.6, -0.4)
    car.physics[1] = 0.0
    return car.physics


def _drive(physics: Array, thrust: float, goal: float) -> bool:
    speed = clip(physics[1] + (thrust - GRAVITY * math.cos(3 * physics[0])), -TOP_SPEED, TOP_SPEED)
    x = clip(physics[0] + speed, LEFT, RIGHT)
    physics[0] = x
    physics[1] = 0.0 if x == LEFT and speed < 0 else speed
    return x >= goal and speed >= 0


def _step(car: Any, action: int, settings: Any, rng: Generator) -> tuple[Array, float, bool]:
    return car.physics, -1.0, _drive(car.physics, 0.001 * (action - 1), GOAL)


def _step_continuous(car: Any, action: Array, settings: Any, rng: Generator) -> tuple[Array, float, bool]:
    throttle = action[0]
    arrived = _drive(car.physics, 0.0015 * clip(throttle, -1.0, 1.0), CONTINUOUS_GOAL)
    return car.physics, 100.0 * arrived - 0.1 * throttle * throttle, arrived


class MountainCar(Twin):
    """MountainCar-v0: drive left (0), coast (1) or drive right (2) to rock a weak car up a hill."""

    observation_space = Space(2, np.float32, [LEFT, -TOP_SPEED], [RIGHT, TOP_SPEED])
    action_space = Space((), np.int32, 0, 3)
    episode_limit = 200
    _size = 2
    dynamics = Dynamics(_reset, _step)
    _scene, _fps = "mountain_car", 30
    _goal = GOAL

    @property
    def config(self) -> Mapping[str, Any]:
        """Adds `goal`, the position to reach."""
        return {**super().config, "goal": self._goal}


class MountainCarContinuous(MountainCar):
    """MountainCarContinuous-v0: the same hill, with a throttle from -1 to 1 whose use is charged for."""

    action_space = Space(1, np.float32, -1, 1)
    episode_limit = 999
    dynamics = Dynamics(_reset, _step_continuous)
    _goal = CONTINUOUS_GOAL

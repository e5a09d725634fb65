"""MountainCar: Moore (1990), with three actions or a continuous throttle."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_core.arrays import Array
from msrl_core.environment import Space
from msrl_core.kernels import helper, kernel
from msrl_envs_classic.twin import Batch, Fields, Twin, between, clip, observe_physics, play

LEFT, RIGHT = -1.2, 0.6
GOAL, CONTINUOUS_GOAL = 0.5, 0.45
TOP_SPEED = 0.07
GRAVITY = 0.0025


@helper
def _begin(batch: Batch, i: int) -> None:
    batch.physics[i, 0] = between(batch.random, i, -0.6, -0.4)
    batch.physics[i, 1] = 0.0


@helper
def _drive(physics: Array, i: int, thrust: float, goal: float) -> bool:
    speed = clip(physics[i, 1] + (thrust - GRAVITY * math.cos(3 * physics[i, 0])), -TOP_SPEED, TOP_SPEED)
    x = clip(physics[i, 0] + speed, LEFT, RIGHT)
    physics[i, 0] = x
    physics[i, 1] = 0.0 if x == LEFT and speed < 0 else speed
    return x >= goal and speed >= 0


@helper
def _move(batch: Batch, i: int) -> tuple[float, bool]:
    return -1.0, _drive(batch.physics, i, 0.001 * (batch.action[i] - 1), GOAL)


@helper
def _move_continuous(batch: Batch, i: int) -> tuple[float, bool]:
    throttle = batch.action[i, 0]
    arrived = _drive(batch.physics, i, 0.0015 * clip(throttle, -1.0, 1.0), CONTINUOUS_GOAL)
    return 100.0 * arrived - 0.1 * throttle * throttle, arrived


@kernel
def _mountain_car(fields: Fields, restart: bool) -> None:
    play(fields, restart, _begin, _move, observe_physics)


@kernel
def _mountain_car_continuous(fields: Fields, restart: bool) -> None:
    play(fields, restart, _begin, _move_continuous, observe_physics)


class MountainCar(Twin):
    """MountainCar-v0: drive left (0), coast (1) or drive right (2) to rock a weak car up a hill."""

    observation_space = Space(2, np.float32, [LEFT, -TOP_SPEED], [RIGHT, TOP_SPEED])
    action_space = Space((), np.int32, 0, 3)
    episode_limit = 200
    _variables = 2
    _kernel = _mountain_car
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
    _kernel = _mountain_car_continuous
    _goal = CONTINUOUS_GOAL

"""Pendulum: a uniform rod of unit mass and length, in semi-implicit Euler steps. The angle is 0 when upright."""

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from msrl_core.arrays import Array
from msrl_core.environment import Space
from msrl_envs_classic.twin import Twin, clip, wrap
from msrl_envs_compiled import Dynamics

GRAVITY = 10.0
INERTIA = 1 / 3
TOP_SPIN = 8.0
TOP_TORQUE = 2.0
SECONDS = 0.05


def _reset(rod: Any, settings: Any, rng: Generator) -> tuple[float, ...]:
    rod.physics[0] = rng.uniform(-math.pi, math.pi)
    rod.physics[1] = rng.uniform(-1.0, 1.0)
    return _observe(rod.physics)


def _step(rod: Any, action: Array, settings: Any, rng: Generator) -> tuple[Any, float, bool]:
    angle, spin = rod.physics[0], rod.physics[1]
    torque = clip(action[0], -TOP_TORQUE, TOP_TORQUE)
    cost = wrap(angle) ** 2 + 0.1 * spin**2 + 0.001 * torque**2
    spin = clip(spin + SECONDS / INERTIA * (GRAVITY / 2 * math.sin(angle) + torque), -TOP_SPIN, TOP_SPIN)
    rod.physics[0] = angle + SECONDS * spin
    rod.physics[1] = spin
    return _observe(rod.physics), -cost, False


def _observe(physics: Array) -> tuple[float, ...]:
    return math.cos(physics[0]), math.sin(physics[0]), physics[1]


class Pendulum(Twin):
    """Pendulum-v1: swing a rod up and hold it there, with a torque from -2 to 2."""

    observation_space = Space(3, np.float32, [-1, -1, -TOP_SPIN], [1, 1, TOP_SPIN])
    action_space = Space(1, np.float32, -TOP_TORQUE, TOP_TORQUE)
    episode_limit = 200
    _size = 2
    dynamics = Dynamics(_reset, _step)
    _scene, _fps = "pendulum", 20

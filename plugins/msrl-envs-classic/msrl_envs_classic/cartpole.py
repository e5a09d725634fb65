"""CartPole: Barto, Sutton and Anderson (1983), without friction, in Euler steps."""

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from msrl_core.arrays import Array
from msrl_core.environment import Space
from msrl_envs_classic.twin import Twin
from msrl_envs_compiled import Dynamics

GRAVITY = 9.8
POLE_MASS = 0.1
MASS = 1.0 + POLE_MASS
HALF_POLE = 0.5
PUSH = 10.0
SECONDS = 0.02
TRACK = 2.4
TILT = math.radians(12)

_HIGH = np.array([2 * TRACK, np.inf, 2 * TILT, np.inf])


def _reset(cart: Any, settings: Any, rng: Generator) -> Array:
    for j in range(4):
        cart.physics[j] = rng.uniform(-0.05, 0.05)
    return cart.physics


def _step(cart: Any, action: int, settings: Any, rng: Generator) -> tuple[Array, float, bool]:
    physics = cart.physics
    x, speed, angle, spin = physics[0], physics[1], physics[2], physics[3]
    sin, cos = math.sin(angle), math.cos(angle)
    share = POLE_MASS / MASS
    drive = (2 * action - 1) * (PUSH / MASS) + share * HALF_POLE * spin * spin * sin
    turning = (GRAVITY * sin - drive * cos) / (HALF_POLE * (4 / 3 - share * cos * cos))
    x += SECONDS * speed
    angle += SECONDS * spin
    physics[0] = x
    physics[1] = speed + SECONDS * (drive - share * HALF_POLE * turning * cos)
    physics[2] = angle
    physics[3] = spin + SECONDS * turning
    return physics, 1.0, abs(x) > TRACK or abs(angle) > TILT


class CartPole(Twin):
    """CartPole-v1: push a cart left (0) or right (1) to keep its pole up."""

    observation_space = Space(4, np.float32, -_HIGH, _HIGH)
    action_space = Space((), np.int32, 0, 2)
    episode_limit = 500
    _size = 4
    dynamics = Dynamics(_reset, _step)
    _scene, _fps = "cartpole", 50


class CartPoleV0(CartPole):
    """CartPole-v0: the same task in shorter episodes."""

    episode_limit = 200

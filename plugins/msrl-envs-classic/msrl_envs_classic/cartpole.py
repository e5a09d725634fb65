"""CartPole: Barto, Sutton and Anderson (1983), without friction, in Euler steps."""

import math

import numpy as np

from msrl_core.environment import Space
from msrl_core.kernels import helper, kernel
from msrl_envs_classic.twin import Batch, Fields, Twin, between, observe_physics, play

GRAVITY = 9.8
POLE_MASS = 0.1
MASS = 1.0 + POLE_MASS
HALF_POLE = 0.5
PUSH = 10.0
SECONDS = 0.02
TRACK = 2.4
TILT = math.radians(12)

_HIGH = np.array([2 * TRACK, np.inf, 2 * TILT, np.inf])


@helper
def _begin(batch: Batch, i: int) -> None:
    for j in range(4):
        batch.physics[i, j] = between(batch.random, i, -0.05, 0.05)


@helper
def _move(batch: Batch, i: int) -> tuple[float, bool]:
    physics = batch.physics
    x, speed, angle, spin = physics[i, 0], physics[i, 1], physics[i, 2], physics[i, 3]
    sin, cos = math.sin(angle), math.cos(angle)
    share = POLE_MASS / MASS
    drive = (2 * batch.action[i] - 1) * (PUSH / MASS) + share * HALF_POLE * spin * spin * sin
    turning = (GRAVITY * sin - drive * cos) / (HALF_POLE * (4 / 3 - share * cos * cos))
    x += SECONDS * speed
    angle += SECONDS * spin
    physics[i, 0] = x
    physics[i, 1] = speed + SECONDS * (drive - share * HALF_POLE * turning * cos)
    physics[i, 2] = angle
    physics[i, 3] = spin + SECONDS * turning
    return 1.0, abs(x) > TRACK or abs(angle) > TILT


@kernel
def _cartpole(fields: Fields, restart: bool) -> None:
    play(fields, restart, _begin, _move, observe_physics)


class CartPole(Twin):
    """CartPole-v1: push a cart left (0) or right (1) to keep its pole up."""

    observation_space = Space(4, np.float32, -_HIGH, _HIGH)
    action_space = Space((), np.int32, 0, 2)
    episode_limit = 500
    _variables = 4
    _kernel = _cartpole
    _scene, _fps = "cartpole", 50


class CartPoleV0(CartPole):
    """CartPole-v0: the same task in shorter episodes."""

    episode_limit = 200

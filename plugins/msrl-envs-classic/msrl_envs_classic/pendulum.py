"""Pendulum: a uniform rod of unit mass and length, in semi-implicit Euler steps. The angle is 0 when upright."""

import math

import numpy as np

from msrl_core.arrays import Array
from msrl_core.environment import Space
from msrl_core.kernels import helper, kernel
from msrl_envs_classic.twin import Batch, Fields, Twin, between, clip, play, wrap

GRAVITY = 10.0
INERTIA = 1 / 3
TOP_SPIN = 8.0
TOP_TORQUE = 2.0
SECONDS = 0.05


@helper
def _begin(batch: Batch, i: int) -> None:
    batch.physics[i, 0] = between(batch.random, i, -math.pi, math.pi)
    batch.physics[i, 1] = between(batch.random, i, -1.0, 1.0)


@helper
def _move(batch: Batch, i: int) -> tuple[float, bool]:
    angle, spin = batch.physics[i, 0], batch.physics[i, 1]
    torque = clip(batch.action[i, 0], -TOP_TORQUE, TOP_TORQUE)
    cost = wrap(angle) ** 2 + 0.1 * spin**2 + 0.001 * torque**2
    spin = clip(spin + SECONDS / INERTIA * (GRAVITY / 2 * math.sin(angle) + torque), -TOP_SPIN, TOP_SPIN)
    batch.physics[i, 0] = angle + SECONDS * spin
    batch.physics[i, 1] = spin
    return -cost, False


@helper
def _observe(physics: Array, states: Array, i: int) -> None:
    angle = physics[i, 0]
    states[i, 0], states[i, 1], states[i, 2] = math.cos(angle), math.sin(angle), physics[i, 1]


@kernel
def _pendulum(fields: Fields, restart: bool) -> None:
    play(fields, restart, _begin, _move, _observe)


class Pendulum(Twin):
    """Pendulum-v1: swing a rod up and hold it there, with a torque from -2 to 2."""

    observation_space = Space(3, np.float32, [-1, -1, -TOP_SPIN], [1, 1, TOP_SPIN])
    action_space = Space(1, np.float32, -TOP_TORQUE, TOP_TORQUE)
    episode_limit = 200
    _variables = 2
    _kernel = _pendulum
    _scene, _fps = "pendulum", 20

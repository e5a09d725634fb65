"""Acrobot: two links with a motor at the elbow, as in Sutton and Barto's book, in Runge-Kutta steps.

Each link has unit mass, length and moment of inertia, and its centre of mass halfway along. The shoulder's angle
is 0 when hanging down; the elbow's is relative to the upper link.
"""

import math

import numpy as np

from msrl_core.arrays import Array
from msrl_core.environment import Space
from msrl_core.kernels import helper, kernel
from msrl_envs_classic.twin import Batch, Fields, Twin, between, clip, play, wrap

GRAVITY = 9.8
SECONDS = 0.2
SHOULDER_SPIN = 4 * math.pi
ELBOW_SPIN = 9 * math.pi

_HIGH = np.array([1, 1, 1, 1, SHOULDER_SPIN, ELBOW_SPIN])

Point = tuple[float, float, float, float]


@helper
def _begin(batch: Batch, i: int) -> None:
    for j in range(4):
        batch.physics[i, j] = between(batch.random, i, -0.1, 0.1)


@helper
def _slope(point: Point, torque: float) -> Point:
    """Return the time derivative: solve `M a = f`, with M = [[upper, shared], [shared, lower]], by Cramer's rule."""
    shoulder, elbow, shoulder_spin, elbow_spin = point
    sin, cos = math.sin(elbow), math.cos(elbow)
    upper, shared, lower = 3.5 + cos, 1.25 + 0.5 * cos, 1.25
    weight = 0.5 * GRAVITY * math.sin(shoulder + elbow)
    at_shoulder = sin * elbow_spin * (0.5 * elbow_spin + shoulder_spin) - 1.5 * GRAVITY * math.sin(shoulder) - weight
    at_elbow = torque - 0.5 * sin * shoulder_spin**2 - weight
    determinant = upper * lower - shared * shared
    return (
        shoulder_spin,
        elbow_spin,
        (lower * at_shoulder - shared * at_elbow) / determinant,
        (upper * at_elbow - shared * at_shoulder) / determinant,
    )


@helper
def _along(point: Point, slope: Point, time: float) -> Point:
    return (
        point[0] + time * slope[0],
        point[1] + time * slope[1],
        point[2] + time * slope[2],
        point[3] + time * slope[3],
    )


@helper
def _move(batch: Batch, i: int) -> tuple[float, bool]:
    physics, torque = batch.physics, batch.action[i] - 1.0
    start = end = slope = (physics[i, 0], physics[i, 1], physics[i, 2], physics[i, 3])
    for reach, weight in ((0.0, 1 / 6), (0.5, 1 / 3), (0.5, 1 / 3), (1.0, 1 / 6)):
        slope = _slope(_along(start, slope, reach * SECONDS), torque)
        end = _along(end, slope, weight * SECONDS)
    physics[i, 0], physics[i, 1] = wrap(end[0]), wrap(end[1])
    physics[i, 2] = clip(end[2], -SHOULDER_SPIN, SHOULDER_SPIN)
    physics[i, 3] = clip(end[3], -ELBOW_SPIN, ELBOW_SPIN)
    high_enough = -math.cos(end[0]) - math.cos(end[0] + end[1]) > 1.0
    return high_enough - 1.0, high_enough


@helper
def _observe(physics: Array, states: Array, i: int) -> None:
    for joint in range(2):
        angle = physics[i, joint]
        states[i, 2 * joint], states[i, 2 * joint + 1] = math.cos(angle), math.sin(angle)
        states[i, 4 + joint] = physics[i, 2 + joint]


@kernel
def _acrobot(fields: Fields, restart: bool) -> None:
    play(fields, restart, _begin, _move, _observe)


class Acrobot(Twin):
    """Acrobot-v1: swing the tip one link's length above the shoulder, with a torque of -1 (0), 0 (1) or 1 (2)."""

    observation_space = Space(6, np.float32, -_HIGH, _HIGH)
    action_space = Space((), np.int32, 0, 3)
    episode_limit = 500
    _variables = 4
    _kernel = _acrobot
    _scene, _fps = "acrobot", 15

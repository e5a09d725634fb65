"""Acrobot: two links with a motor at the elbow, as in Sutton and Barto's book, in Runge-Kutta steps.

Each link has unit mass, length and moment of inertia, and its centre of mass halfway along. The shoulder's angle
is 0 when hanging down; the elbow's is relative to the upper link.
"""

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from msrl_core.arrays import Array
from msrl_core.environment import Space
from msrl_envs_classic.twin import Twin, clip, wrap
from msrl_envs_compiled import Dynamics

GRAVITY = 9.8
SECONDS = 0.2
SHOULDER_SPIN = 4 * math.pi
ELBOW_SPIN = 9 * math.pi

_HIGH = np.array([1, 1, 1, 1, SHOULDER_SPIN, ELBOW_SPIN])

Point = tuple[float, float, float, float]


def _reset(arm: Any, settings: Any, rng: Generator) -> tuple[float, ...]:
    for j in range(4):
        arm.physics[j] = rng.uniform(-0.1, 0.1)
    return _observe(arm.physics)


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


def _along(point: Point, slope: Point, time: float) -> Point:
    return (
        point[0] + time * slope[0],
        point[1] + time * slope[1],
        point[2] + time * slope[2],
        point[3] + time * slope[3],
    )


def _step(arm: Any, action: int, settings: Any, rng: Generator) -> tuple[Any, float, bool]:
    physics, torque = arm.physics, action - 1.0
    start = end = slope = (physics[0], physics[1], physics[2], physics[3])
    for reach, weight in ((0.0, 1 / 6), (0.5, 1 / 3), (0.5, 1 / 3), (1.0, 1 / 6)):
        slope = _slope(_along(start, slope, reach * SECONDS), torque)
        end = _along(end, slope, weight * SECONDS)
    physics[0], physics[1] = wrap(end[0]), wrap(end[1])
    physics[2] = clip(end[2], -SHOULDER_SPIN, SHOULDER_SPIN)
    physics[3] = clip(end[3], -ELBOW_SPIN, ELBOW_SPIN)
    high_enough = -math.cos(end[0]) - math.cos(end[0] + end[1]) > 1.0
    return _observe(physics), high_enough - 1.0, high_enough


def _observe(physics: Array) -> tuple[float, ...]:
    shoulder, elbow = physics[0], physics[1]
    return math.cos(shoulder), math.sin(shoulder), math.cos(elbow), math.sin(elbow), physics[2], physics[3]


class Acrobot(Twin):
    """Acrobot-v1: swing the tip one link's length above the shoulder, with a torque of -1 (0), 0 (1) or 1 (2)."""

    observation_space = Space(6, np.float32, -_HIGH, _HIGH)
    action_space = Space((), np.int32, 0, 3)
    episode_limit = 500
    _size = 4
    dynamics = Dynamics(_reset, _step)
    _scene, _fps = "acrobot", 15

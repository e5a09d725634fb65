"""Small helpers for the tasks' kernels."""

import math

from msrl_core.arrays import Array
from msrl_core.kernels import helper, uniform


@helper
def between(random: Array, i: int, low: float, high: float) -> float:
    """Draw uniformly from copy `i`'s stream."""
    return low + (high - low) * uniform(random, i)


@helper
def clip(value: float, low: float, high: float) -> float:
    """Bound `value`; NaN stays NaN."""
    return low if value < low else high if value > high else value


@helper
def wrap(angle: float) -> float:
    """Return the same direction as an angle from -pi to pi."""
    return (angle + math.pi) % math.tau - math.pi


@helper
def observe_physics(physics: Array, states: Array, i: int) -> None:
    """Observe a task that hides nothing."""
    for j in range(physics.shape[1]):
        states[i, j] = physics[i, j]

"""A picture of each task, drawn from one observation and the task's `config`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_core.arrays import Array
from msrl_envs_classic.canvas import BLUE, GREEN, INK, MIST, ORANGE, PAPER, RED, Canvas, Point
from msrl_envs_classic.cartpole import HALF_POLE, TRACK
from msrl_envs_classic.mountain_car import LEFT, RIGHT

Config = Mapping[str, Any]

_CELLS = {"S": "#cfe8d9", "F": "#e1ebf7", "H": "#e1ebf7", "C": INK, "G": "#fbe8b5"}


def cartpole(state: Array, config: Config) -> Array:
    """The cart on its track, between the posts that it must not pass."""
    canvas = Canvas((600, 300), (0, 0.55), 105)
    x, angle = state[0], state[2]
    canvas.box((0, -0.6), 6, 1.2, "#e8ecf2")
    canvas.rod((-3, 0), (3, 0), 0.03, INK)
    for side in (-1, 1):
        canvas.rod((side * (TRACK + 0.33), 0.03), (side * (TRACK + 0.33), 0.35), 0.05, RED)
    canvas.box((x, 0.25), 0.62, 0.28, BLUE, 0.06)
    for side in (-1, 1):
        canvas.hinge((x + side * 0.18, 0.1), 0.09)
    canvas.rod((x, 0.38), _from((x, 0.38), math.pi / 2 - angle, 2 * HALF_POLE), 0.08, ORANGE)
    canvas.hinge((x, 0.38), 0.06)
    return canvas.frame()


def pendulum(state: Array, config: Config) -> Array:
    """The rod on a dial whose top mark is its goal."""
    canvas = Canvas((400, 400), (0, 0), 150)
    for hour in range(12):
        marks = (_from((0, 0), math.pi / 2 + hour * math.pi / 6, radius) for radius in (1.14, 1.22))
        canvas.rod(next(marks), next(marks), 0.025 if hour else 0.05, MIST if hour else GREEN)
    canvas.rod((0, 0), (-state[1], state[0]), 0.15, ORANGE)
    canvas.hinge((0, 0), 0.1)
    return canvas.frame()


def acrobot(state: Array, config: Config) -> Array:
    """The two links, under the line that the tip must cross."""
    canvas = Canvas((400, 400), (0, 0), 88)
    for x in np.arange(-2.2, 2.2, 0.25):
        canvas.rod((x, 1), (x + 0.13, 1), 0.03, GREEN)
    upper = math.atan2(state[1], state[0]) - math.pi / 2
    elbow = _from((0, 0), upper, 1)
    canvas.rod((0, 0), elbow, 0.19, BLUE)
    canvas.rod(elbow, _from(elbow, upper + math.atan2(state[3], state[2]), 1), 0.19, ORANGE)
    for joint in ((0, 0), elbow):
        canvas.hinge(joint, 0.12)
    return canvas.frame()


def mountain_car(state: Array, config: Config) -> Array:
    """The car in its valley, and the flag at the goal."""
    canvas = Canvas((600, 400), ((LEFT + RIGHT) / 2, 0.08), 300)
    road = [_on_hill(x) for x in np.linspace(LEFT - 0.15, RIGHT + 0.15, 120).tolist()]
    floor = [(RIGHT + 0.15, -1.0), (LEFT - 0.15, -1.0)]
    canvas.polygon([*road, *floor], GREEN)
    canvas.polygon([*((x, y - 0.015) for x, y in road), *floor], "#cfe8d9")
    canvas.flag(_on_hill(config["goal"]), 0.18, RED)
    slope = math.atan(1.35 * math.cos(3 * state[0]))

    def at(forward: float, up: float) -> Point:
        return _from(_from(_on_hill(state[0]), slope, forward), slope + math.pi / 2, up)

    canvas.polygon([at(-0.05, 0.06), at(-0.035, 0.1), at(0.02, 0.1), at(0.045, 0.06)], "#9dbfee")
    canvas.rod(at(-0.055, 0.048), at(0.055, 0.048), 0.042, BLUE)
    for axle in (-0.042, 0.042):
        canvas.hinge(at(axle, 0.022), 0.022)
    return canvas.frame()


def grid(state: Array, config: Config) -> Array:
    """The cells, with a disc where the agent stands."""
    rows, columns = config["grid"]
    side = max(min(720 // columns, 400 // rows), 4)
    canvas = Canvas((columns * side + 16, rows * side + 16), ((columns - 1) / 2, (1 - rows) / 2), side)
    for row, letters in enumerate(config["cells"]):
        for column, letter in enumerate(letters):
            canvas.box((column, -row), 0.94, 0.94, _CELLS[letter], 0.1)
            if letter == "H":
                canvas.disc((column, -row), 0.37, INK)
            elif letter == "G":
                canvas.flag((column - 0.15, -row - 0.32), 0.64, RED)
    row, column = divmod(int(state), columns)
    canvas.disc((column, -row), 0.27, PAPER)
    canvas.disc((column, -row), 0.23, ORANGE)
    return canvas.frame()


def _from(start: Point, direction: float, distance: float) -> Point:
    return start[0] + distance * math.cos(direction), start[1] + distance * math.sin(direction)


def _on_hill(x: float) -> Point:
    return x, 0.45 * math.sin(3 * x)

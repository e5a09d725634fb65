"""A picture of each task, drawn from one observation and the task's `config`."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from msrl_core.arrays import Array
from msrl_envs_classic.cartpole import HALF_POLE, TRACK
from msrl_envs_classic.mountain_car import LEFT, RIGHT

Config = Mapping[str, Any]

Point = tuple[float, float]

PAPER, INK, MIST = "#f7f8fa", "#2b3445", "#d3d9e3"
BLUE, ORANGE, GREEN, RED = "#3b7dd8", "#f08c3a", "#3aa675", "#d9534f"

_FINE = 3
"""Pillow draws jagged edges, so a frame is drawn this much larger and then reduced."""
_CELLS = {"S": "#cfe8d9", "F": "#e1ebf7", "H": "#e1ebf7", "C": INK, "G": "#fbe8b5"}


class Canvas:
    """A frame of `size` pixels whose middle is `centre`, at `scale` pixels a unit, with y upwards."""

    def __init__(self, size: tuple[int, int], centre: Point, scale: float) -> None:
        self._image = Image.new("RGB", (size[0] * _FINE, size[1] * _FINE), PAPER)
        self._draw, self._centre, self._scale = ImageDraw.Draw(self._image), centre, scale * _FINE

    def polygon(self, points: Iterable[Point], colour: str) -> None:
        """Fill the shape with these corners."""
        self._draw.polygon([self._pixel(point) for point in points], colour)

    def box(self, centre: Point, width: float, height: float, colour: str, rounding: float = 0.0) -> None:
        """Fill an upright rectangle whose corners have the radius `rounding`."""
        self._draw.rounded_rectangle(self._bounds(centre, width, height), round(rounding * self._scale), colour)

    def disc(self, centre: Point, radius: float, colour: str) -> None:
        """Fill a circle."""
        self._draw.ellipse(self._bounds(centre, 2 * radius, 2 * radius), colour)

    def rod(self, start: Point, end: Point, width: float, colour: str) -> None:
        """Draw a line with round ends."""
        self._draw.line([self._pixel(start), self._pixel(end)], colour, round(width * self._scale))
        for point in (start, end):
            self.disc(point, width / 2, colour)

    def hinge(self, centre: Point, radius: float) -> None:
        """Draw a joint."""
        self.disc(centre, radius, INK)
        self.disc(centre, 0.4 * radius, PAPER)

    def flag(self, foot: Point, height: float, colour: str) -> None:
        """Draw a pennant on a pole."""
        x, top = foot[0], foot[1] + height
        self.polygon([(x, top), (x + 0.6 * height, top - 0.22 * height), (x, top - 0.44 * height)], colour)
        self.rod(foot, (x, top), 0.06 * height, INK)

    def frame(self) -> Array:
        """Return the picture as uint8 `[height, width, 3]`."""
        return np.array(self._image.reduce(_FINE))

    def _bounds(self, centre: Point, width: float, height: float) -> tuple[float, float, float, float]:
        x, y = centre
        return *self._pixel((x - width / 2, y + height / 2)), *self._pixel((x + width / 2, y - height / 2))

    def _pixel(self, point: Point) -> Point:
        x, y = point[0] - self._centre[0], point[1] - self._centre[1]
        return self._image.width / 2 + x * self._scale, self._image.height / 2 - y * self._scale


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

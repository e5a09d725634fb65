"""Smooth shapes in a task's own units, with y upwards."""

from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw

from msrl_core.arrays import Array

Point = tuple[float, float]

PAPER, INK, MIST = "#f7f8fa", "#2b3445", "#d3d9e3"
BLUE, ORANGE, GREEN, RED = "#3b7dd8", "#f08c3a", "#3aa675", "#d9534f"

_FINE = 3
"""Pillow draws jagged edges, so a frame is drawn this much larger and then reduced."""


class Canvas:
    """A frame of `size` pixels whose middle is `centre`, at `scale` pixels a unit."""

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

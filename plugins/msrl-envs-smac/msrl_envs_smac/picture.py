"""Draws a battle from above."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from msrl_core.arrays import Array
from msrl_envs_smac.battle.data import HEAL, LOOPS_PER_STEP, NOBODY, Field

_LONGEST_SIDE, _HEADER = 800, 32
_SMOOTHING = 2  # Drawn this many times too large, then reduced.
_ROCK, _GROUND, _GRID, _TEXT = (18, 21, 28), (44, 50, 62), (51, 58, 71), (226, 230, 238)
_ALLY, _ENEMY = (74, 158, 255), (255, 101, 92)
_HEALING, _HEALTH, _SHIELD = (104, 224, 132), (240, 244, 250), (250, 208, 96)
_LABELS = {"marauder": "R", "medivac": "+", "spine_crawler": "SC", "zergling": "z"}


def draw_battle(field: Field, units: Array, names: Sequence[str], caption: str) -> Array:
    """Return uint8 `[height, width, 3]`: the allies in blue, with health, shields and lines of fire."""
    canvas = _Canvas(field.walkable)
    colours = [_ALLY if i < field.allies else _ENEMY for i in range(len(units))]
    living = units["health"] > 0
    for i in np.flatnonzero(~living):
        canvas.disc(units[i], field.kinds[i]["radius"] * 0.6, outline=_blend(colours[i], _GROUND, 0.7), width=3)
    for i in np.flatnonzero(living & (units["target"] != NOBODY) & (units["aim"] > 0)):
        kind = field.kinds[i]
        fired = units[i]["cooldown"] > kind["cooldown"] - LOOPS_PER_STEP
        colour = _HEALING if kind["weapon"] == HEAL else _blend(colours[i], _GROUND, 0 if fired else 0.65)
        canvas.pen.line([canvas.point(units[i]), canvas.point(units[units[i]["target"]])], colour, 4 if fired else 2)
    for i in sorted(np.flatnonzero(living), key=lambda i: field.kinds[i]["layer"]):
        canvas.unit(units[i], field.kinds[i], _LABELS.get(names[i], names[i][0].upper()), colours[i])
    canvas.header(caption, living[: field.allies].sum(), living[field.allies :].sum())
    return np.array(canvas.image.reduce(_SMOOTHING))


class _Canvas:
    """The walkable part of a map with a margin, under a header."""

    def __init__(self, walkable: Array) -> None:
        cells = np.argwhere(walkable)
        low, high = np.maximum(cells.min(0) - 2, 0), np.minimum(cells.max(0) + 3, walkable.shape)
        self._scale = scale = int(_SMOOTHING * _LONGEST_SIDE // max(high - low))
        # Video codecs want sides that are multiples of 16.
        width, height = _SMOOTHING * _LONGEST_SIDE, _SMOOTHING * _HEADER + int(high[1] - low[1]) * scale
        height = math.ceil(height / (16 * _SMOOTHING)) * 16 * _SMOOTHING
        self._left = width / 2 - (low[0] + high[0]) / 2 * scale
        self._bottom = _SMOOTHING * _HEADER + high[1] * scale
        self.image = Image.new("RGB", (width, height), _ROCK)
        self.pen = ImageDraw.Draw(self.image)
        for x, y in cells:
            left, top = self.point({"x": x, "y": y + 1})
            self.pen.rectangle((left, top, left + scale, top + scale), _GROUND, _GRID)

    def point(self, unit: Any) -> tuple[float, float]:
        return self._left + unit["x"] * self._scale, self._bottom - unit["y"] * self._scale

    def disc(self, unit: Any, radius: float, **style: Any) -> None:
        self.pen.ellipse(self._box(unit, radius), **style)

    def unit(self, unit: Any, kind: Any, label: str, colour: tuple[int, ...]) -> None:
        """A disc, ringed by its health and, outside that, its shield."""
        radius = kind["radius"]
        ring = max(2, round(0.07 * self._scale))
        self.disc(unit, radius, fill=_ROCK)
        self.disc(unit, 0.85 * radius - 0.03, fill=colour)
        for name, tint, extra in (("health", _HEALTH, 0.0), ("shield", _SHIELD, 0.1)):
            if unit[name] > 0:
                self.pen.arc(self._box(unit, radius + extra), -90, 360 * unit[name] / kind[name] - 90, tint, ring)
        font = ImageFont.load_default(max(8, round(radius * self._scale)))
        self.pen.text(self.point(unit), label, _ROCK, font, anchor="mm", stroke_width=1)

    def header(self, caption: str, allies: int, enemies: int) -> None:
        font, middle, width = ImageFont.load_default(15 * _SMOOTHING), _SMOOTHING * _HEADER / 2, self.image.width
        self.pen.rectangle((0, 0, width, 2 * middle), _ROCK)
        self.pen.text((middle, middle), f"allies {allies}", _ALLY, font, anchor="lm")
        self.pen.text((width / 2, middle), caption[-48:], _TEXT, font, anchor="mm")
        self.pen.text((width - middle, middle), f"enemies {enemies}", _ENEMY, font, anchor="rm")

    def _box(self, unit: Any, radius: float) -> tuple[float, ...]:
        (x, y), size = self.point(unit), radius * self._scale
        return x - size, y - size, x + size, y + size


def _blend(colour: tuple[int, ...], other: tuple[int, ...], share: float) -> tuple[int, ...]:
    return tuple(round(own + share * (theirs - own)) for own, theirs in zip(colour, other, strict=True))

"""Draws a game of Tag."""

from collections import Counter

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from msrl_core.arrays import Array
from msrl_envs_tag.settings import TagConfig

_SMOOTHING = 2  # Drawn this many times too large, then reduced.
_SIDE, _HEADER, _MARGIN = (_SMOOTHING * pixels for pixels in (512, 32, 16))
_BACKGROUND, _BOARD, _GRID, _TEXT = "#12151c", "#2c323e", "#3a4252", "#e2e6ee"
_PREDATOR, _PREY = "#ff655c", "#68e084"


def draw_game(settings: TagConfig, xs: Array, ys: Array, status: str) -> Array:
    """Return uint8 `[height, width, 3]`: red predators, with a count where they share a cell, and a green prey."""
    image = Image.new("RGB", (_SIDE, _HEADER + _SIDE), _BACKGROUND)
    pen = ImageDraw.Draw(image)
    columns, rows = settings.map_width + 1, settings.map_length + 1
    cell = (_SIDE - 2 * _MARGIN) / max(columns, rows)
    left, top = (_SIDE - columns * cell) / 2, _HEADER + (_SIDE - rows * cell) / 2
    right, bottom = left + columns * cell, top + rows * cell
    pen.rectangle((left, top, right, bottom), _BOARD, _GRID, _SMOOTHING)
    stride = 10 ** max(0, len(str(max(columns, rows) // 4)) - 1)  # no more than 40 lines
    for column in range(stride, columns, stride):
        pen.line((left + column * cell, top, left + column * cell, bottom), _GRID, _SMOOTHING)
    for row in range(stride, rows, stride):
        pen.line((left, bottom - row * cell, right, bottom - row * cell), _GRID, _SMOOTHING)

    size = max(0.38 * cell, 6 * _SMOOTHING)
    *predators, prey = (
        (left + (x + 0.5) * cell, bottom - (y + 0.5) * cell) for x, y in zip(xs.tolist(), ys.tolist(), strict=True)
    )
    pen.regular_polygon((*prey, size * 1.3), 4, 45, _PREY)
    for (x, y), count in Counter(predators).items():
        pen.ellipse((x - size, y - size, x + size, y + size), _PREDATOR, _BACKGROUND)
        if count > 1:
            pen.text((x, y), str(count), _BACKGROUND, ImageFont.load_default(1.2 * size), anchor="mm")

    font, line = ImageFont.load_default(15 * _SMOOTHING), (_HEADER + _MARGIN) / 2
    pen.text((_MARGIN, line), "predators", _PREDATOR, font, anchor="lm")
    pen.text((_SIDE / 2, line), status, _TEXT, font, anchor="mm")
    pen.text((_SIDE - _MARGIN, line), "prey", _PREY, font, anchor="rm")
    return np.array(image.reduce(_SMOOTHING))

"""Shows a board, on which 1 is a cross and -1 a ring."""

import numpy as np

from msrl_core.arrays import Array

_CELL = 64
_GRID, _EMPTY, _CROSS, _RING = (18, 21, 28), (44, 50, 62), (255, 101, 92), (104, 224, 132)


def write(cells: Array, upright: bool) -> str:
    """Return lines of X and O. A move's number, from 1, is in its empty cell, or under its column if `upright`."""
    numbers = np.arange(1, cells.size + 1).reshape(cells.shape).astype(str)
    rows = np.select([cells > 0, cells < 0], ["X", "O"], "." if upright else numbers).tolist()
    if upright:
        return "\n".join(f" {'  '.join(row)}" for row in (*rows, numbers[0]))
    return f"\n{'+'.join(['---'] * len(rows[0]))}\n".join(f" {' | '.join(row)}" for row in rows)


def draw(cells: Array) -> Array:
    """Return uint8 `[height, width, 3]`."""
    x, y = np.abs(np.meshgrid(*[np.linspace(-1, 1, _CELL)] * 2))
    radius = np.hypot(x, y)
    empty = np.where((np.maximum(x, y) < 0.95)[..., None], _EMPTY, _GRID)

    def tile(colour: tuple[int, int, int], depth: Array) -> Array:
        """`depth` is how far a pixel lies inside the mark, which fades out over one pixel."""
        return empty + np.clip(depth * _CELL / 2, 0, 1)[..., None] * (colour - empty)

    cross = tile(_CROSS, np.minimum(0.12 - np.abs(x - y) / 2**0.5, 0.8 - radius))
    tiles = np.array([empty, cross, tile(_RING, 0.12 - np.abs(radius - 0.55))], np.uint8)
    return tiles[cells.astype(int)].swapaxes(1, 2).reshape(len(cells) * _CELL, -1, 3)

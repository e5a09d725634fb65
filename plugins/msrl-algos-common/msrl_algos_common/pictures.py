"""Which observations are pictures, and where their channels are. This module does not import MindSpore."""

import math

import numpy as np

from msrl_core.environment import Space

SMALLEST_PICTURE = 5
"""A grid with a shorter side is a flat vector."""
LARGE_PICTURE = 36
"""The shortest side that the network of Mnih et al. 2015 takes."""
_MOST_COLOURS = 4


def picture_axes(space: Space, channels: str = "auto", grids: bool = False) -> tuple[int, ...] | None:
    """Return the order of axes that puts height and width last, or None for what is no picture, or not surely one.

    Axes before a frame's own, as in a stack of frames, become channels too. With `grids`, a table or a small
    board counts as a picture.
    """
    rank, frame = len(space.shape), space.shape[space.stacked :]
    if channels == "none" or not 2 <= len(frame) <= rank <= 4:
        return None
    if (
        len(frame) == 2
        and channels == "auto"
        and not grids
        and space.np_dtype != np.uint8
        and min(frame) < LARGE_PICTURE
    ):
        return None  # likelier a table, whose columns have nothing in common
    side = "first" if len(frame) == 2 else _channel_side(*frame[-3:]) if channels == "auto" else channels
    axes = (*range(rank - 3), rank - 1, rank - 3, rank - 2) if side == "last" else tuple(range(rank))
    return axes if side and (grids or min(space.shape[axis] for axis in axes[-2:]) >= SMALLEST_PICTURE) else None


def _channel_side(first: int, middle: int, last: int) -> str | None:
    """Channels are a few colours, or else lie beside the two axes that are clearly the nearer to a square."""
    if min(first, last) <= _MOST_COLOURS:
        return "first" if first <= last else "last"
    leading, trailing = abs(math.log(first / middle)), abs(math.log(last / middle))
    return "last" if 3 * leading < trailing else "first" if 3 * trailing < leading else None

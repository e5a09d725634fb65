"""Terrain: which cells can be walked on, as booleans indexed `[x, y]` with y pointing north."""

from collections.abc import Sequence

import numpy as np

from msrl_core import SettingError
from msrl_core.arrays import Array
from msrl_core.errors import suggest

LARGEST = 64  # The table of routes grows with the fourth power of the side.
_X, _Y = np.indices((32, 32))


def _room(left: int, right: int, bottom: int, top: int, cut: int = 0) -> Array:
    """A rectangle with both ends included, and `cut` cells taken diagonally off each corner."""
    across, up = np.minimum(_X - left, right - _X), np.minimum(_Y - bottom, top - _Y)
    return (across >= 0) & (up >= 0) & (across + up >= cut)


_FUNNEL = _room(1, 12, 1, 12) | _room(11, 14, 12, 13) | (_room(11, 30, 13, 30) & (_Y - _X <= 10) & (_X - _Y <= 12))
TERRAINS = {
    "arena": _room(7, 22, 7, 20, cut=2),
    "corridor": _FUNNEL,
    "field": _room(1, 30, 1, 30),
    "octagon": _room(5, 26, 5, 26, cut=5),
    "open": _room(3, 28, 3, 28),
    "pentagon": _room(7, 20, 7, 24) & (np.minimum(_X - 7, 20 - _X) >= _Y - 19),
    "ravine": _room(0, 31, 6, 19, cut=3) & ~_room(4, 27, 12, 12),
    "strip": _room(0, 31, 8, 23),
}


def walkable(terrain: str | Sequence[str]) -> Array:
    """Return the cells of a named terrain, or of rows of `.` and `#` that are listed from north to south."""
    if isinstance(terrain, str):
        if terrain not in TERRAINS:
            raise SettingError("terrain", f"is {terrain!r}. {suggest(terrain, TERRAINS)} Or give a list of rows.")
        return TERRAINS[terrain]
    widths = set(map(len, terrain))
    if len(widths) != 1 or not {"."} <= set("".join(terrain)) <= set(".#"):
        raise SettingError(
            "terrain", "must be rows of equal length, of . (walkable) and # (not), with at least one dot."
        )
    if max(len(terrain), *widths) > LARGEST:
        raise SettingError("terrain", f"is too large. Use at most {LARGEST} rows of {LARGEST} cells.")
    return np.ascontiguousarray(np.array([list(row) for row in reversed(terrain)]).T == ".")

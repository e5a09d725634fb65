"""Maps: the standard ones, and a user's own file in the same format."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from msrl_core import InputError, SettingError, setting
from msrl_core.arrays import Array
from msrl_core.config.structure import structure
from msrl_core.errors import suggest
from msrl_envs_smac.units import UNITS, UnitType
from msrl_runs.config.files import read_file

MOST_UNITS = 256
_SUFFIXES = (".toml", ".json", ".yaml", ".yml")
LARGEST = 64  # The table of routes grows with the fourth power of the side.
_X, _Y = np.indices((32, 32))


@attrs.frozen(kw_only=True)
class Group:
    units: dict[str, Any] = setting(
        attrs.NOTHING, "The number of units of each type. The first types stand in the middle of the group."
    )
    at: tuple[float, ...] = setting(attrs.NOTHING, "The point [x, y] around which the group starts.")

    def __attrs_post_init__(self) -> None:
        if not self.units or not all(type(count) is int and count > 0 for count in self.units.values()):
            raise SettingError("units", f"is {self.units}. Give a count above 0 for each type, as in {{marine = 3}}.")


@attrs.frozen(kw_only=True)
class Scenario:
    limit: int = setting(attrs.NOTHING, "The time limit of a battle, in steps.", at_least=1, below=2**31)
    terrain: str | tuple[str, ...] = setting("open", "A named terrain, or rows of . and # from north to south.")
    allies: tuple[Group, ...] = setting(attrs.NOTHING, "The groups that the agents control.")
    enemies: tuple[Group, ...] = setting(attrs.NOTHING, "The groups that the agents fight.")
    goal: tuple[float, ...] | None = setting(
        None, "The point that the enemy attack-moves to. Without one, it chases the allies."
    )
    goal_spread: tuple[float, ...] = setting(
        (0.0, 0.0), "The maximum random offset of the goal in x and y.", at_least=0
    )
    enemy_types: tuple[str, ...] | None = setting(None, "The order of the enemy's unit types in the one-hot encoding.")
    units: dict[str, Any] = setting(attrs.Factory(dict), "New or changed unit types, each a table.")

    def __attrs_post_init__(self) -> None:
        width, height = walkable(self.terrain).shape
        types = self.unit_types()
        points = {"goal": self.goal or (0, 0), "goal_spread": self.goal_spread}
        for side, groups in (("allies", self.allies), ("enemies", self.enemies)):
            names = [name for group in groups for name in group.units]
            for name in names:
                if name not in types:
                    raise SettingError(side, f"hold the unknown type {name!r}. {suggest(str(name), types)}")
            if all(types[name].weapon == "heal" for name in names):
                raise SettingError(side, "cannot fight. Give them at least one unit that is not a healer.")
            if sum(sum(group.units.values()) for group in groups) > MOST_UNITS:
                raise SettingError(side, f"are too many. A side has at most {MOST_UNITS} units.")
            points |= {f"{side}[{index}].at": group.at for index, group in enumerate(groups)}
        for key, point in points.items():
            if len(point) != 2 or not (0 <= point[0] < width and 0 <= point[1] < height):
                raise SettingError(key, f"is {list(point)}. Give [x, y] within the map's {width} by {height} cells.")
        if self.enemy_types is not None and sorted(self.enemy_types) != self.type_names():
            raise SettingError("enemy_types", f"must list each of {self.type_names()} once.")

    def unit_types(self) -> dict[str, UnitType]:
        """Return the standard types, with this map's changes and additions."""
        types = dict(UNITS)
        for name, table in self.units.items():
            if not isinstance(table, dict):
                raise SettingError(f"units.{name}", "must be a table, such as {base = 'marine', health = 55}.")
            base = str(table.get("base", name))
            if "base" in table and base not in UNITS:
                raise SettingError(f"units.{name}.base", f"is {base!r}. {suggest(base, UNITS)}")
            changes = {key: value for key, value in table.items() if key != "base"}
            types[name] = structure(UnitType, changes, f"units.{name}", UNITS.get(base), others=("base",))
        return types

    def type_names(self) -> list[str]:
        """Return the types that take part, in the order of the agents and of their one-hot."""
        return sorted({name for group in self.allies + self.enemies for name in group.units})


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
    """Return the cells of a named terrain, or of rows of `.` and `#` that are listed from north to south.

    They are booleans for whether a cell can be walked on, indexed `[x, y]` with y pointing north.
    """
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


def standard_maps() -> list[str]:
    """Return the names of SMAC's maps."""
    return list(_standard_tables())


def load_scenario(name: str) -> Scenario:
    """Return the standard map `name`, or the map in the file `name`."""
    if not name.lower().endswith(_SUFFIXES):
        for known, table in _standard_tables().items():
            if known.lower() == name.lower():
                return structure(Scenario, table)
        nearest = suggest(name, standard_maps())
        raise InputError(f"There is no map {name!r}. {nearest} A map file's name ends in {', '.join(_SUFFIXES)}.")
    table = read_file(name)
    try:
        return structure(Scenario, table)
    except InputError as error:
        raise InputError(f"In the map {name}: {error}") from None


@functools.cache
def _standard_tables() -> dict[str, Any]:
    return read_file(Path(__file__).with_name("maps.toml"))

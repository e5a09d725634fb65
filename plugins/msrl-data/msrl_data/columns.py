"""Finds the columns of a table that each `data` setting names."""

import fnmatch
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from msrl_core import InputError
from msrl_core.arrays import Shape
from msrl_core.environment import BaseSpace, DictSpace, Space, TupleSpace
from msrl_core.errors import suggest
from msrl_data.steps import value_names

USUAL_NAMES = {
    "observation": ("observation", "observations", "obs"),
    "action": ("action", "actions"),
    "reward": ("reward", "rewards"),
    "episode": ("episode", "episode_id"),
    "terminated": ("terminated", "terminations", "terminals", "terminal"),
    "truncated": ("truncated", "truncations", "timeouts"),
    "step": ("step",),
    "mask": ("mask", "action_mask"),
    "next_observation": ("next_observation", "next_observations", "next_obs"),
}
"""What a setting that is left out looks for: its own name, or that of Minari or D4RL."""


@attrs.frozen
class Leaf:
    """The columns that make up one array, the shape of a row of it, and the name of each value in that row."""

    columns: tuple[str, ...]
    shape: Shape
    names: tuple[str, ...]


class ColumnFinder:
    """Matches settings with the columns of one table, whose cells have these `shapes`."""

    def __init__(self, table: str, shapes: Mapping[str, Shape]) -> None:
        self._table, self._shapes = table, shapes

    def find(self, setting: str, given: Any, space: BaseSpace | None = None) -> Any:
        """Return dicts and tuples of `Leaf`, in the form of `space`, or None if an optional setting has no columns."""
        needed = setting in ("observation", "action")
        if given is None or given is True:
            given = next((name for name in USUAL_NAMES[setting] if self.matches(name)), None)
            if given is None and needed and isinstance(space, DictSpace):
                given = {key: key for key in space.parts} if any(map(self.matches, map(str, space.parts))) else None
        if given:
            return self._tree(f"data.{setting}", given, space)
        if needed:
            raise InputError(
                f"Name the columns of the {setting} in {self._table}, as in data.{setting}=[a,b]. "
                f"It has: {_listed(list(self._shapes))}."
            )
        return None

    def find_one(self, setting: str, given: Any) -> str | None:
        """Return the single column of an optional setting."""
        if given is None and not any(self._named(name) for name in USUAL_NAMES[setting]):
            return None
        leaf = self.find(setting, given)
        if leaf is not None and not (isinstance(leaf, Leaf) and math.prod(leaf.shape) == 1):
            raise InputError(f"data.{setting} must name one column of {self._table}, with one value in each row.")
        return None if leaf is None else leaf.columns[0]

    def matches(self, name: str) -> list[str]:
        """Return the column `name`, or else its elements `name[0]` or `name_0`, its parts `name.x`, or what it fits."""
        element = re.compile(rf"{re.escape(name)}((?:\[\d+\])+|_?\d+)")
        elements = [column for column in self._shapes if element.fullmatch(column)]
        return (
            self._named(name)
            or sorted(elements, key=lambda column: _indices(column[len(name) :]))
            or [column for column in self._shapes if column.startswith(f"{name}.")]
            or [column for column in self._shapes if "*" in name and fnmatch.fnmatchcase(column, name)]
        )

    def _named(self, name: str) -> list[str]:
        alike = [column for column in self._shapes if column.casefold() == name.strip().casefold()]
        return [name] if name in self._shapes else alike if len(alike) == 1 else []

    def _tree(self, setting: str, given: Any, space: BaseSpace | None) -> Any:
        if isinstance(given, Mapping):
            return self._parts(setting, given, space)
        columns = []
        for name in map(str, given if isinstance(given, list | tuple) else [given]):
            if not (found := self.matches(name)):
                raise InputError(f"{self._table} has no column {name!r} for {setting}. {suggest(name, self._shapes)}")
            columns += found
        if not isinstance(space, Space) and isinstance(given, str) and columns[0].startswith(f"{given}."):
            keys = [re.split(r"[.\[]", column[len(given) + 1 :])[0] for column in columns]
            keys = keys if space is None else list(map(str, _parts_of(space)))
            return self._parts(setting, {key: f"{given}.{key}" for key in keys}, space)
        if isinstance(space, DictSpace | TupleSpace):
            return self._parts(setting, self._share_out(setting, columns, space), space)
        names = [name for column in columns for name in value_names(column, self._shapes[column])]
        if isinstance(space, Space) and len(names) != math.prod(space.shape):
            raise InputError(
                f"{setting} gives {len(names)} values ({_listed(columns)}), but its space, {space}, has "
                f"{math.prod(space.shape)}. Name a column for each."
            )
        shape = space.shape if isinstance(space, Space) else self._shape(given, columns, len(names))
        return Leaf(tuple(columns), shape, tuple(names))

    def _shape(self, given: Any, columns: list[str], size: int) -> Shape:
        if len(columns) == 1 and (self._shapes[columns[0]] or (isinstance(given, str) and self._named(given))):
            return self._shapes[columns[0]]
        indexed = tuple(index + 1 for index in _indices(columns[-1][len(given) :])) if isinstance(given, str) else ()
        return indexed if indexed and math.prod(indexed) == size else (size,)

    def _parts(self, setting: str, given: Mapping[Any, Any], space: BaseSpace | None) -> Any:
        given = {str(key): part for key, part in given.items()}
        parts = dict.fromkeys(given) if space is None else _parts_of(space)
        if given.keys() != set(map(str, parts)):
            wanted = f"the parts {', '.join(map(str, parts))}" if parts else "no parts, so give a list of columns"
            raise InputError(f"{setting} has the parts {', '.join(given)}, but its space has {wanted}.")
        found = {key: self._tree(f"{setting}.{key}", given[str(key)], part) for key, part in parts.items()}
        if space is None and given.keys() == set(map(str, range(len(given)))):
            return tuple(found[str(index)] for index in range(len(given)))
        return tuple(found.values()) if isinstance(space, TupleSpace) else found

    def _share_out(self, setting: str, columns: list[str], space: DictSpace | TupleSpace) -> dict[Any, list[str]]:
        """Give a list of columns to the parts of a Tuple in order, and to those of a Dict by their names."""
        shares: dict[Any, list[str]] = {key: [] for key in space.parts}
        if isinstance(space, TupleSpace):
            rest = list(columns)
            for key, part in space.parts.items():
                wanted = sum(math.prod(leaf.shape) for leaf in part.leaf_spaces)
                while rest and (wanted > 0 or key == len(shares) - 1):
                    shares[key].append(rest.pop(0))
                    wanted -= math.prod(self._shapes[shares[key][-1]])
        else:
            rest = []
            for column in columns:
                keys = [key for key in shares if re.search(rf"(^|[._]){re.escape(str(key))}($|[._\[\d])", column)]
                (shares[max(keys, key=lambda key: len(str(key)))] if keys else rest).append(column)
            if len(unnamed := [key for key, share in shares.items() if not share]) == 1:
                shares[unnamed[0]], rest = rest, []
        if rest or not all(shares.values()):
            raise InputError(
                f"Cannot tell which of the columns {_listed(columns)} are which part of {setting}. Name them for each "
                f"part: {' '.join(f'{setting}.{key}=[...]' for key in shares)}."
            )
        return shares


def _parts_of(space: BaseSpace) -> dict[Any, Any]:
    return space.parts if isinstance(space, DictSpace | TupleSpace) else {}


def _indices(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]


def _listed(names: Sequence[str], most: int = 30) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")

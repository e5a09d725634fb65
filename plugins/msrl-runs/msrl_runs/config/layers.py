"""Normalises and merges the layers of a config: files, dicts and overrides."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msrl_core import InputError
from msrl_core.api import Overrides, Source
from msrl_runs.config.files import read_file, read_override
from msrl_runs.config.memory import guard_data
from msrl_runs.config.plain import unstructure
from msrl_runs.config.typed import read_value

__all__ = ["RECORDED", "Table", "overlay", "read_layers"]

Table = dict[str, Any]

COMPONENTS = ("algorithm", "env")
SECTIONS = (*COMPONENTS, "data")
RECORDED = "recorded"
"""The part of a run's config.json that is a record, not settings."""
BUDGETS = ("steps", "episodes", "updates")


def read_layers(source: Source, overrides: Overrides = ()) -> Table:
    """Read the config `source`, and return it with `overrides` applied."""
    table = source if isinstance(source, Mapping) else read_file(source)
    if isinstance(overrides, str):
        overrides = [overrides]
    changes = overrides.items() if isinstance(overrides, Mapping) else map(read_override, overrides)
    return overlay(_normalise(_typed(table.items())), _normalise(_typed(changes)))


def overlay(*layers: Mapping[str, Any]) -> Table:
    """Merge configs, later ones winning. A budget replaces an earlier one of any kind."""
    merged: Table = {}
    for layer in layers:
        if any(layer.get(budget) is not None for budget in BUDGETS):
            merged = {key: value for key, value in merged.items() if key not in BUDGETS}
        merged = _merge(merged, layer)
    return merged


def _typed(pairs: Iterable[tuple[Any, Any]]) -> Iterator[tuple[Any, Any]]:
    """Give the values that a run's config.json has tagged their types again."""
    for key, value in itertools.starmap(guard_data, pairs):
        if key != RECORDED:
            unstructure(value)  # refuses what is endless or circular
        yield key, value if key == RECORDED else read_value(value)


def _merge(under: Mapping[str, Any], over: Mapping[str, Any], section: str = "") -> Table:
    merged = dict(under)
    for key, value in over.items():
        below = _as_table(merged.get(key)) if section == "algorithm" else merged.get(key)
        inner = f"{section}.{key}" if section else key
        merged[key] = (
            _merge(below, value, inner) if isinstance(below, Mapping) and isinstance(value, Mapping) else value
        )
    return merged


def _as_table(value: Any) -> Any:
    """In the `algorithm` table, a component's name or class stands for a table with that `type`."""
    named = isinstance(value, type) or (isinstance(value, str) and value[:1].isidentifier())
    return {"type": value} if named else value


def _normalise(pairs: Iterable[tuple[Any, Any]]) -> Table:
    """Expand dotted keys and bare component names, and put the first two levels of keys in lower case."""
    table: Table = {}
    for key, value in pairs:
        section, *rest = str(key).split(".")
        section = section.lower()
        if not rest and section in COMPONENTS and not isinstance(value, Mapping):
            rest = ["type"]
        if not rest and isinstance(value, Mapping):
            for inner, member in value.items():
                _place(table, [section, *str(inner).split(".")], member)
        else:
            _place(table, [section, *rest], value)
    return table


def _place(table: Table, path: list[str], value: Any) -> None:
    *parents, last = [key.lower() for key in path[:2]] + path[2:]
    if [*parents, last] == ["eval", "env"] and value is not None:  # it takes each form that `env` does
        for inner, member in (value if isinstance(value, Mapping) else {"type": value}).items():
            _place(table, [*path, *str(inner).split(".")], member)
        return
    in_algorithm = path[0] == "algorithm"
    for depth, key in enumerate(parents):
        inner = _as_table(table.setdefault(key, {})) if in_algorithm and depth == 1 else table.setdefault(key, {})
        if not isinstance(inner, Mapping):
            raise InputError(f"{key} is given both as a value and as a table, in {'.'.join(path)}. Keep one.")
        table[key] = table = dict(inner)  # a copy: the caller's config stays as it was
    untyped = in_algorithm and len(parents) == 1 and isinstance(table.get(last), Mapping) and "type" not in table[last]
    if untyped and (named := _as_table(value)) is not value:
        value = named | table.pop(last)
    if last in table:
        raise InputError(f"{'.'.join(path)} is given twice. Keep one.")
    table[last] = value

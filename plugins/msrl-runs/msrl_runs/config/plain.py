"""Turns a config into plain JSON data, to show or compare."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np

from msrl_core import InputError
from msrl_core.registry import import_path

__all__ = ["flattened", "unstructure"]

MAX_VALUES, MAX_DEPTH = 100_000, 100


def unstructure(value: Any) -> Any:
    """Return `value` as plain JSON data. A class or function becomes its import path."""
    remaining = iter(range(MAX_VALUES))  # YAML aliases can make a small file endless

    def plain(value: Any, above: tuple[int, ...]) -> Any:
        if next(remaining, None) is None:
            raise InputError(f"The config holds over {MAX_VALUES:,} values. Pass large data by its file name.")
        if id(value) in above:
            raise InputError("The config contains itself. Remove the circular reference.")
        if len(above) > MAX_DEPTH:
            raise InputError(f"The config is nested over {MAX_DEPTH} levels deep. Pass such data by its file name.")
        above = (*above, id(value))
        members = attrs.asdict(value, recurse=False) if attrs.has(type(value)) else value
        if isinstance(members, np.ndarray | np.generic):
            members = members.tolist()
        if isinstance(members, Mapping):
            return {str(key): plain(member, above) for key, member in members.items()}
        if isinstance(members, list | tuple):
            return [plain(member, above) for member in members]
        if isinstance(members, os.PathLike):
            return os.fspath(members)
        return members if members is None or isinstance(members, str | int | float) else import_path(members)

    return plain(value, ())


def flattened(table: Mapping[str, Any], is_leaf: Callable[[Any], bool] = lambda value: not value) -> dict[str, Any]:
    """Return the values in nested tables by their dotted keys. A table that `is_leaf` counts as a value."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, Mapping) and not is_leaf(value):
            flat |= {f"{key}.{inner}": member for inner, member in flattened(value, is_leaf).items()}
        else:
            flat[key] = value
    return flat

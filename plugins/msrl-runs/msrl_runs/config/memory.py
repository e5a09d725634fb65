"""Lets a config hold a data set that is in memory, such as a DataFrame, without anything copying or writing it."""

import os
from collections.abc import Mapping
from typing import Any

from msrl_runs.config.typed import TAG, Unsaved


class InMemory:
    """Wraps the value of `data.path`. A run's config.json only names it, so a resume must be given it again."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value


def guard_data(key: Any, value: Any) -> tuple[Any, Any]:
    """Return one entry of a config, with a bare `data` as `data.path`, and with any data in that as `InMemory`."""
    name = str(key).lower()
    if name == "data" and isinstance(value, Mapping) and ("path" in value or not _holds_arrays(value)):
        return key, {inner: _guarded(member) if inner == "path" else member for inner, member in value.items()}
    return ("data.path", _guarded(value)) if name in ("data", "data.path") else (key, value)


def _guarded(source: Any) -> Any:
    members = source if isinstance(source, list | tuple) else [source]
    if all(isinstance(member, str | os.PathLike | InMemory | Unsaved | int | float | None) for member in members):
        return source
    return source if isinstance(source, Mapping) and TAG in source else InMemory(source)


def _holds_arrays(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(map(_holds_arrays, value.values()))
    return hasattr(value, "__array__") or (isinstance(value, list) and not all(isinstance(x, str) for x in value))

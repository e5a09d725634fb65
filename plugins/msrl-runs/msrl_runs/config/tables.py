"""What the `algorithm` and `env` tables of a config have in common."""

from collections.abc import Mapping
from typing import Any

import attrs

from msrl_core import InputError
from msrl_runs.config.layers import Table
from msrl_runs.config.typed import LOCAL_PATH, Unsaved


@attrs.frozen
class NoSettings:
    pass


def refuse_local_paths(value: Any) -> None:
    """Here `__main__` is another program than the one that wrote the path, and may have something else of that name."""
    if isinstance(value, str) and LOCAL_PATH.search(value):
        raise InputError(
            f"{value!r} was defined in a notebook, a script or a function, and cannot be imported by that name. "
            "In Python, pass the class itself. For the command line, move it into a module and write module:Name."
        )
    if isinstance(value, Unsaved):
        raise InputError(f"The config had a {value.name}, which could not be saved. In Python, pass it as an override.")
    if isinstance(value, Mapping | list | tuple):
        for member in value.values() if isinstance(value, Mapping) else value:
            refuse_local_paths(member)


def type_name(table: Mapping[str, Any] | None, key: str, example: str) -> Any:
    name = (table or {}).get("type")
    if not name or isinstance(name, int | float | list | Mapping):
        raise InputError(f'The config names no {key}. Add, for example, {key} = "{example}", or a table with `type`.')
    return name.strip() if isinstance(name, str) else name


def without(table: Mapping[str, Any], *keys: str) -> Table:
    return {key: value for key, value in table.items() if key not in keys}

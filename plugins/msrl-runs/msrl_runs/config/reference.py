"""Lists a config's settings, for `msrl describe` and the docs."""

import json
import typing
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import attrs

from msrl_core.config.structure import describe_type
from msrl_runs.config.plain import unstructure


class Setting(NamedTuple):
    """A dotted key, its value as one would type it, and its help with the valid values."""

    key: str
    value: str
    help: str


def list_settings(config: Any, prefix: str = "") -> Iterator[Setting]:
    """List the settings of an attrs config, or with their defaults those of its class."""
    cls = config if isinstance(config, type) else type(config)
    for field in attrs.fields(attrs.resolve_types(cls)):
        value = field.default if config is cls else getattr(config, field.name)
        if isinstance(value, attrs.Factory):  # type: ignore[arg-type]
            value = value.factory()
        if attrs.has(field.type):
            yield from list_settings(value, f"{prefix}{field.name}.")
            continue
        valid = describe_type(field.type) if typing.get_origin(field.type) is Literal else field.metadata.get("range")
        text = field.metadata.get("help", "") + (f" {valid[0].upper()}{valid[1:]}." if valid else "")
        yield Setting(prefix + field.name, "(required)" if value is attrs.NOTHING else _typed(unstructure(value)), text)


def _typed(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_typed(member)}" for key, member in value.items()) + "}"
    return json.dumps(value)

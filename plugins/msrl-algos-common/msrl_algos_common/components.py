"""Settings that choose a component by name, by class, or by a table of `type` and its arguments."""

from collections.abc import Mapping
from typing import Any

import attrs

from msrl_core import setting

__all__ = ["chosen", "component_setting"]


def component_setting(default: Any, help: str, **bounds: Any) -> Any:
    """Declare a `setting` that this library reads with `chosen`. A subclass may reuse its name for another purpose."""
    field = setting(default, help, **bounds)
    field.metadata["component"] = True
    return field


def chosen(config: Any, name: str) -> Any:
    """Return the value of a `component_setting`, or None if the config has no such setting."""
    field = attrs.fields_dict(type(config)).get(name)
    return getattr(config, name) if field and field.metadata.get("component") else None


def as_table(given: Any, default: str | None = None) -> dict[str, Any]:
    """Return a component's setting as a new table. One without a `type` gets `default`, if there is one."""
    table = dict(given) if isinstance(given, Mapping) else {"type": given}
    return {"type": default} | table if default else table

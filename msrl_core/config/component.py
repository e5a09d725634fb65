"""Builds a component that a config gives as a name, a class, or a table with `type` and its arguments."""

import inspect
from collections.abc import Mapping
from typing import Any

from msrl_core.discovery import installed_registry
from msrl_core.errors import InputError

__all__ = ["build_component"]


def build_component(kind: str, given: Any, base: type, *arguments: Any) -> Any:
    """Return `cls(*arguments, **settings)`. The class must extend `base`, so a config cannot call just anything."""
    settings = dict(given) if isinstance(given, Mapping) else {"type": given}
    if "type" not in settings:
        raise InputError(f"The {kind} table has no `type`. Add the name or the import path of its class.")
    entry = installed_registry().find(kind, settings.pop("type"))
    cls = entry.load()
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise InputError(f"{entry.name} cannot be a {kind}. Give a subclass of {base.__name__}, not an instance.")
    try:
        inspect.signature(cls.__init__).bind(None, *arguments, **settings)
    except TypeError as error:
        raise InputError(f"Cannot build the {kind} {entry.name}: {error}. Check its settings.") from None
    return cls(*arguments, **settings)

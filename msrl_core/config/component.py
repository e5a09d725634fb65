"""Builds a component that a config gives as a name, a class, or a table with `type` and its arguments."""

import inspect
from collections.abc import Mapping
from typing import Any

from msrl_core.discovery import installed_registry
from msrl_core.errors import InputError

__all__ = ["build_component", "component_class"]


def component_class(kind: str, given: Any, base: type) -> type:
    """Return the class that a setting names. It must extend `base`, so a config cannot call just anything."""
    if isinstance(given, Mapping) and "type" not in given:
        raise InputError(f"The {kind} table has no `type`. Add the name or the import path of its class.")
    entry = installed_registry().find(kind, given["type"] if isinstance(given, Mapping) else given)
    if not (isinstance(cls := entry.load(), type) and issubclass(cls, base)):
        wanted = f"{base.__name__} from {base.__module__}{'' if isinstance(cls, type) else ', not an instance'}"
        raise InputError(f"{entry.name} cannot be this {kind}. Give a subclass of {wanted}.")
    return cls


def build_component(kind: str, given: Any, base: type, *arguments: Any) -> Any:
    """Build the component that `given` names, as `cls(*arguments, **settings)`. Its class must extend `base`."""
    cls: Any = component_class(kind, given, base)
    settings = {key: value for key, value in given.items() if key != "type"} if isinstance(given, Mapping) else {}
    try:
        (signature := inspect.signature(cls.__init__)).bind(None, *arguments, **settings)
    except TypeError as error:
        own = ", ".join(list(signature.parameters)[1 + len(arguments) :]) or "none"
        raise InputError(f"Cannot build the {kind} {cls.__name__}: {error}. Check its settings: {own}.") from None
    return cls(*arguments, **settings)

"""Sets an attribute of an environment, as a curriculum does."""

import numbers
from collections.abc import Sequence
from typing import Any

from msrl_core import InputError
from msrl_core.environment import BatchedEnvironment
from msrl_core.environment.wrapper import has_attribute
from msrl_core.errors import suggest

__all__ = ["set_attribute"]


def set_attribute(layers: Sequence[Any], name: str, value: Any) -> None:
    """Set the attribute on the first of `layers` that has it: the wrappers from the outermost in, then the task."""
    layer = next((layer for layer in layers if has_attribute(layer, name)), None)
    if layer is None:
        names = (key for layer in layers for key in object.__dir__(layer) if not key.startswith("_"))
        settable = (key for key in names if not any(callable(getattr(type(each), key, None)) for each in layers))
        raise InputError(f"{type(layers[-1]).__name__} has no attribute {name!r}. {suggest(name, settable)}")
    held, place = getattr(type(layer), name, None), f"{type(layer).__name__}.{name}"
    if callable(held) or name.endswith(("action_space", "observation_space")):
        raise InputError(f"{place} is a method or a space. Name an attribute, or a property with a setter.")
    if isinstance(layer, BatchedEnvironment) and name in ("number", "action", "result"):
        raise InputError(f"{place} belongs to the batch, and cannot change in a run. Name an attribute of the task.")
    if isinstance(value, list) and len(value) == 2 and isinstance(getattr(layer, name, None), numbers.Real):
        raise InputError(f"{place} is a number. For a schedule, write {{start = {value[0]}, end = {value[1]}}}.")
    try:
        setattr(layer, name, value)
    except AttributeError as error:
        raise InputError(f"{place} cannot be set: {error}. Give it a setter.") from error

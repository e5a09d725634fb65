"""Turns plain data into attrs configs, with errors that name the key and the fix."""

import math
import numbers
import os
import reprlib
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeVar

import attrs

from msrl_core.config.settings import SettingError
from msrl_core.errors import InputError, suggest

__all__ = ["describe_type", "structure"]

T = TypeVar("T")

_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text", type(None): "null"}


class _WrongTypeError(Exception):
    pass


def structure(
    cls: type[T], table: Mapping[str, Any], path: str = "", base: T | None = None, others: Sequence[str] = ()
) -> T:
    """Build the attrs class `cls` from `table`, found at `path`.

    Settings left out come from `base`, if given. `others` are keys that the caller took out, offered for misspellings.
    """
    prefix = f"{path}." if path else ""
    fields = attrs.fields_dict(attrs.resolve_types(typing.cast(Any, cls)))
    values = attrs.asdict(typing.cast(Any, base), recurse=False) if base else {}
    for key, value in table.items():
        if key not in fields:
            raise InputError(f"There is no setting {prefix}{key}. {suggest(str(key), [*fields, *others])}")
        try:
            values[key] = _convert(fields[key].type, value, prefix + key, fields[key].default)
        except _WrongTypeError:
            raise InputError(
                f"{prefix}{key} is {reprlib.repr(value)}, but it must be {describe_type(fields[key].type)}."
            ) from None
    if missing := [key for key, field in fields.items() if field.default is attrs.NOTHING and key not in values]:
        raise InputError(f"{prefix}{missing[0]} is missing. Give it as {describe_type(fields[missing[0]].type)}.")
    try:
        return cls(**values)
    except SettingError as error:
        raise InputError(f"{prefix}{error}") from None
    except (ValueError, TypeError) as error:  # attrs' own validators
        raise InputError(f"In {path or 'the config'}: {error.args[0]}") from None


def describe_type(kind: Any) -> str:
    """Say in words what a setting of this type takes."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return " or ".join(map(describe_type, arguments))
    if origin is Literal:
        return f"one of {', '.join(map(str, arguments))}"
    if origin in (tuple, list, Sequence):
        return f"a list in brackets, each item {describe_type(arguments[0])}"
    if attrs.has(kind):
        return f"a table of {', '.join(attrs.fields_dict(kind))}"
    return "a table" if (origin or kind) in (dict, Mapping) else _WORDS.get(kind, "any value")


def _convert(kind: Any, value: Any, path: str, default: Any = None) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:
        return value
    if origin in (typing.Union, types.UnionType):
        for option in arguments:
            try:
                return _convert(option, value, path, default)
            except _WrongTypeError:
                continue
    elif origin is Literal:
        for option in arguments:
            if str(option).lower() == str(value).strip().lower():
                return option
    elif origin in (tuple, list, Sequence):
        if isinstance(value, list | tuple):
            items = [_convert(arguments[0], item, f"{path}[{index}]") for index, item in enumerate(value)]
            return items if origin is list else tuple(items)
    elif attrs.has(kind) and isinstance(value, Mapping):
        return structure(kind, value, path, default if isinstance(default, kind) else None)
    elif (origin or kind) in (dict, Mapping) and isinstance(value, Mapping):
        return dict(value)
    elif kind in (int, float):
        return _number(kind, value)
    elif kind is str and isinstance(value, os.PathLike):
        return os.fspath(value)
    elif isinstance(value, origin or kind):
        return value
    raise _WrongTypeError


def _number(kind: type, value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, numbers.Real | str):
        raise _WrongTypeError
    try:
        number = float(value)
    except (ValueError, OverflowError):
        raise _WrongTypeError from None
    if not math.isfinite(number) or (kind is int and not number.is_integer()):
        raise _WrongTypeError
    return kind(value if isinstance(value, numbers.Integral) else number)

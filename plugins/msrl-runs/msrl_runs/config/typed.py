"""Writes a config as JSON from which each value comes back with its type.

A value that JSON lacks, and whose setting does not declare its type, is written as `{"$python": ...}`.
"""

import math
import re
import sys
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from msrl_core import InputError
from msrl_core.arrays import is_tensor
from msrl_core.imports import import_name
from msrl_core.registry import import_path
from msrl_core.state.generators import GENERATORS
from msrl_runs.config.plain import MAX_VALUES
from msrl_state import walk
from msrl_state.authorship import is_library
from msrl_state.values import Codec, UnsupportedError

__all__ = ["write_table"]

TAG = "$python"
LOCAL_PATH = re.compile(r"^(gym:)?__(mp_)?main__:|^[\w.]+:[\w.]*<(locals|lambda)>")
"""The record of a class or function that another process cannot import."""


@attrs.frozen(repr=False)
class Unsaved:
    """Stands for a value that could not be written, and must be passed again."""

    name: str

    def __repr__(self) -> str:
        return repr(self.name)


def write_settings(cls: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings of the attrs class `cls` as JSON data. A default that cannot be written is left out."""
    table = {}
    for name, field in attrs.fields_dict(attrs.resolve_types(cls)).items():
        declarer = next((base for base in cls.__mro__ if name in vars(base).get("__annotations__", ())), cls)
        data = _write_setting(settings[name], field.type, is_library(declarer))
        if not (settings[name] is field.default and is_unsaved(data)):
            table[name] = data
    return table


def write_table(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return a config that has not been resolved as JSON data. Its tables of settings may be attrs instances."""

    def section(value: Any) -> Any:
        if attrs.has(type(value)):
            return write_settings(type(value), attrs.asdict(value, recurse=False))
        return _write_setting(value, tuple[Any, ...] if isinstance(value, tuple) else Any, takes_paths=True)

    return {
        name: {key: section(each) for key, each in value.items()} if type(value) is dict else section(value)
        for name, value in table.items()
    }


def write_value(value: Any) -> Any:
    """Return any value as JSON data, with an `Unsaved` in place of each part that cannot be written."""
    if value is None or type(value) in (bool, int, str) or (type(value) is float and not math.isnan(value)):
        return value
    if type(value) is list:
        return [write_value(member) for member in value]
    if type(value) is dict and all(type(key) is str and key != TAG for key in value):
        return {key: write_value(member) for key, member in value.items()}
    try:
        return {TAG: _CODEC.encode(value)}
    except (UnsupportedError, RecursionError):
        return {TAG: {"unsaved": value.name if isinstance(value, Unsaved) else import_path(value)}}


def read_value(data: Any) -> Any:
    """Undo the functions above. What holds no tagged value is returned itself, and not as a copy."""
    if type(data) is dict and data.keys() == {TAG}:
        try:
            return _CODEC.decode(data[TAG])
        except InputError:
            raise
        except Exception as error:  # a damaged record can fail in any constructor
            raise InputError(f"Cannot read the value {data!r:.120}: {error!r}. Give it again as an override.") from None
    if type(data) not in (dict, list):
        return data
    members = list(data.values() if type(data) is dict else data)
    read = [read_value(member) for member in members]
    if all(new is old for new, old in zip(read, members, strict=True)):
        return data
    return dict(zip(data, read, strict=True)) if type(data) is dict else read


def is_unsaved(data: Any) -> bool:
    """Return whether any part of written data must be passed again."""
    if isinstance(data, dict) and TAG in data:
        return isinstance(data[TAG], dict) and "unsaved" in data[TAG]
    if isinstance(data, dict | list):
        return any(map(is_unsaved, data.values() if isinstance(data, dict) else data))
    return isinstance(data, str) and bool(LOCAL_PATH.search(data))


def _write_setting(value: Any, kind: Any, takes_paths: bool) -> Any:
    """A library's setting that `takes_paths` imports a component, or the `type` of its table, from that path."""
    for option in typing.get_args(kind) if typing.get_origin(kind) in (typing.Union, types.UnionType) else (kind,):
        origin = typing.get_origin(option) or option
        is_typed_sequence = origin in (tuple, list, Sequence) and origin is not option
        if is_typed_sequence and type(value) is (list if origin is list else tuple):
            return [_write_setting(member, typing.get_args(option)[0], takes_paths) for member in value]
        if origin is type(value) and attrs.has(origin):
            return write_settings(origin, attrs.asdict(value, recurse=False))
        if origin in (dict, Mapping):
            takes_paths = False
    if takes_paths and type(value) is list:
        return [_write_setting(member, Any, takes_paths) for member in value]
    if takes_paths and isinstance(value, Mapping) and "type" in value:
        return {key: _write_setting(member, Any, key == "type") for key, member in value.items()}
    if takes_paths and (isinstance(value, type | types.FunctionType) or _is_importable(value)):
        return import_path(value)
    return write_value(value)


def _is_importable(code: Any) -> bool:
    if not hasattr(code, "__qualname__"):
        return False
    try:
        return not LOCAL_PATH.search(path := import_path(code)) and import_name(path) is code
    except (ImportError, AttributeError, ValueError):
        return False


class _ConfigCodec(Codec):
    """Names classes and functions by their import paths. Those of Python itself, which can run commands, it refuses."""

    def encode(self, value: Any) -> Any:
        # A generator has been drawn from by the time that it is written.
        if isinstance(value, GENERATORS) or (is_tensor(value) and value.size > MAX_VALUES):
            raise UnsupportedError(value)
        if isinstance(value, type | types.FunctionType):
            return {"import": self.encode_class(value)}
        return super().encode(value)

    def decode(self, data: Any) -> Any:
        match data:
            case {"unsaved": name}:
                return Unsaved(name)
            case {"import": name}:
                return self.decode_class(name, object)
        return super().decode(data)

    def encode_class(self, cls: Any) -> str:
        if not _is_importable(cls) or walk.package_of(cls) in sys.stdlib_module_names:
            raise UnsupportedError(cls)
        return import_path(cls)

    def decode_class(self, name: str, base: type) -> Any:
        try:
            found = import_name(name)
        except (ImportError, AttributeError):
            raise InputError(f"The config names {name}, which cannot be imported. Put it on the Python path.") from None
        if self.encode_class(found) != name or not (base is object or issubclass(found, base)):
            raise UnsupportedError(name)
        return found


_CODEC = _ConfigCodec()

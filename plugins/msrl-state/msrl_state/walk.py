"""Traverses an object graph to find the Cells, Parameters, tensors, arrays and generators that a part holds.

Training, saving, target networks and export all use this one traversal, so they agree on what a network is made of.
It imports no MindSpore: until something else has, nothing can be a Cell.
"""

import collections
import contextlib
import functools
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from msrl_core.arrays import is_cell, is_parameter, is_tensor, loaded_class
from msrl_core.engine import Engine
from msrl_core.state.generators import GENERATORS

__all__ = ["SCALARS", "SEQUENCES", "attributes", "cells", "is_container", "members", "package_of", "parameters", "walk"]

SCALARS = (type(None), int, float, complex, str, bytes, np.generic)
SEQUENCES = (list, tuple, collections.deque)
_CELL_TABLES = ("_params", "_cells", "_buffers")


class Found(NamedTuple):
    """A value, and where it was first found: as `key` of `parent.value`. The root has no parent and the path ""."""

    path: str
    value: Any
    key: str = ""
    parent: "Found | None" = None
    registered: bool = True
    """Whether MindSpore knows the whole path: it leads from Cell to Cell, through no container."""


def walk(root: Any, follow: Callable[[Found], bool] | None = None) -> Iterator[Found]:
    """Yield `root` and everything in it once, but for numbers, text and None. Where `follow` is False, go no further.

    Paths join attribute names, keys and positions with dots, and are the same in every process. What MindSpore has
    registered comes first, in the order and under the names of `parameters_and_names`. The rest follows, nearest first.
    """
    seen: dict[int, Any] = {}  # holding each value keeps its id from being reused
    paths, pending = set(), collections.deque([Found("", root)])
    while pending:
        found = pending.popleft()
        if id(found.value) in seen or (follow and found.parent and not follow(found)):
            continue
        while found.path in paths:  # as the keys 1 and "1" give
            found = found._replace(path=f"{found.path}'")
        seen[id(found.value)] = found.value
        paths.add(found.path)
        yield found
        item, prefix, first = found.value, f"{found.path}." if found.parent else "", list[Found]()
        tables = {*item._params, *item._cells} if is_cell(item) else ()
        for key, member in members(item).items():
            if not isinstance(member, SCALARS):
                inner = Found(prefix + key, member, key, found, found.registered and key in tables)
                (first if key in tables else pending).append(inner)
        pending.extendleft(reversed(first))


def cells(root: Any) -> dict[str, Any]:
    """Return every Cell in `root` by path, itself included."""
    return {found.path: found.value for found in walk(root) if is_cell(found.value)}


def parameters(root: Any) -> dict[str, Any]:
    """Return every Parameter in `root` by path."""
    return {found.path: found.value for found in walk(root) if is_parameter(found.value)}


def tensors(root: Any) -> dict[str, Any]:
    """Return every Tensor in `root` by path: Parameters, registered buffers and plain attributes."""
    return {found.path: found.value for found in walk(root) if is_tensor(found.value)}


def members(item: Any) -> dict[str, Any]:
    """Return what `item` holds directly, by name: its items, its attributes, or what a function has captured."""
    if isinstance(item, np.ndarray):
        return {str(index): member for index, member in enumerate(item.flat)} if item.dtype == object else {}
    if isinstance(item, types.MethodType):
        return {"__self__": item.__self__, "__func__": item.__func__}
    if isinstance(item, types.FunctionType):
        return _captured(item) | vars(item)
    if isinstance(item, functools.partial):
        return {"func": item.func, "args": item.args, "keywords": item.keywords} | vars(item)
    return _items(item) | attributes(item)


def attributes(item: Any) -> dict[str, Any]:
    """Return the attributes of an object, without MindSpore's own. A class may limit them to `walked_attributes`."""
    cls: Any = type(item)
    if not _has_attributes(cls):
        return {}
    if (chosen := getattr(cls, "walked_attributes", None)) is not None:
        return {name: getattr(item, name) for name in chosen}
    found = dict(vars(item)) if cls.__dictoffset__ else {}  # a `__getattr__` may answer to any name
    if is_cell(item):
        tables = {key: member for table in _CELL_TABLES for key, member in found.get(table, {}).items()}
        found = tables | {key: found[key] for key in found if key not in _cell_internals()}
    for name in _slots(cls):
        with contextlib.suppress(AttributeError):
            found[name] = object.__getattribute__(item, name)
    return found


def is_container(item: Any) -> bool:
    """Return whether `item` only passes on what it was given: a collection, a bound method or a partial."""
    return isinstance(item, (*SEQUENCES, Mapping, set, frozenset, np.ndarray, types.MethodType, functools.partial))


def is_optimizer(item: Any) -> bool:
    """Return whether `item` is an `nn.Optimizer`."""
    return isinstance(item, loaded_class("mindspore.nn.optim.optimizer", "Optimizer"))


def package_of(code: Any) -> str:
    """Return the top-level package that defines a class, a function or a module."""
    return str(code.__name__ if isinstance(code, types.ModuleType) else code.__module__).partition(".")[0]


def _items(item: Any) -> dict[str, Any]:
    if isinstance(item, set | frozenset):  # whose own order follows addresses
        item = sorted(item, key=lambda member: (type(member).__name__, getattr(member, "_create_time", 0)))
    if isinstance(item, SEQUENCES):
        return dict(zip(getattr(item, "_fields", None) or map(str, range(len(item))), item, strict=True))
    found: dict[str, Any] = {}
    if isinstance(item, Mapping):
        for index, (key, member) in enumerate(item.items()):
            name = str(key) if isinstance(key, SCALARS) else f"#{index}"
            found[f"#{index}" if name in found else name] = member
    return found


def _captured(function: types.FunctionType) -> dict[str, Any]:
    found = {"__defaults__": function.__defaults__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # the variable has no value yet
            found[name] = cell.cell_contents
    return found


@functools.lru_cache(1024)
def _has_attributes(cls: type) -> bool:
    """Engines, operators and the standard library's loggers, files and threads hold no part of a network."""
    if package_of(cls) in sys.stdlib_module_names - {"__main__", "abc", "types"}:
        return cls is types.SimpleNamespace
    tensor = loaded_class("mindspore.common.tensor", "Tensor")
    operator = loaded_class("mindspore.ops.primitive", "Primitive")
    return not issubclass(cls, (type, types.ModuleType, *SCALARS, *GENERATORS, tensor, operator, Engine))


@functools.lru_cache(1024)
def _slots(cls: type) -> list[str]:
    owners = (base for base in cls.__mro__ if "__slots__" in vars(base))
    return [
        name for base in owners for name, slot in vars(base).items() if isinstance(slot, types.MemberDescriptorType)
    ]


@functools.cache
def _cell_internals() -> frozenset[str]:
    return frozenset({*vars(loaded_class("mindspore.nn.cell", "Cell")()), "_func_graph_flags", "_cell_init_args"})

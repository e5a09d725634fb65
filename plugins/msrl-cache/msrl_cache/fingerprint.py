"""Hashes a kernel as it is in memory, with every helper, constant and class that it reaches in any package."""

import functools
import hashlib
import marshal
import re
import sys
import types
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import numba
import numpy as np
from numba.core.typing.templates import builtin_registry

__all__ = ["Fingerprint", "read_code"]

_LIBRARIES = {*sys.stdlib_module_names, "llvmlite", "numba", "numpy"}  # their versions are part of the cache's key
_PLAIN = {type(None), bool, int, float, complex, str, bytes}
_UNREAD = {"__dict__", "__weakref__", "__doc__", "__annotations__", "__orig_bases__", "__slotnames__", "_abc_impl"}


class Fingerprint:
    """Hashes everything that Numba could read when it compiles the given functions for the given types.

    Attributes:
        digest: The hash, which is the same in every process for the same code.
        dispatchers: The compiled functions that were reached.
    """

    def __init__(self, *roots: Any) -> None:
        self.dispatchers: list[Any] = []
        self._words: list[int | str] = []
        self._seen: dict[int, tuple[int, Any]] = {}
        self._names: set[str] = set()
        self._modules: list[types.ModuleType] = []
        self._add(roots)
        self._add_module_attributes()
        self.digest = hashlib.sha256(marshal.dumps(self._words, 2)).hexdigest()

    def _add(self, items: Sequence[Any]) -> None:
        words, seen = self._words, self._seen
        words.append(len(items))
        for item in items:
            kind = type(item)
            if kind in _PLAIN:
                words.append(repr(item))
            elif kind is tuple or kind is list:
                self._add(item)
            elif id(item) in seen:
                words.append(-seen[id(item)][0])
            else:
                seen[id(item)] = len(seen) + 1, item  # holding it keeps its id from being reused
                self._add(self._of_function(item) if kind is types.FunctionType else self._of_object(item))

    def _add_module_attributes(self) -> None:
        """Add each attribute of a reached module that any reached code names, since a module can be passed around."""
        done: set[tuple[int, str]] = set()
        while found := sorted(
            {(at, name) for at, module in enumerate(self._modules) for name in self._names & vars(module).keys()} - done
        ):
            done.update(found)
            self._add([(name, vars(self._modules[at])[name]) for at, name in found])

    def _of_function(self, function: Any) -> Sequence[Any]:
        scope = function.__globals__
        if _in_library(scope.get("__name__")):
            return _name(function), vars(function).get("__wrapped__")
        code, names = read_code(function.__code__)
        self._names.update(names)
        read = [scope[name] for name in names if name in scope]
        captured = [cell.cell_contents for cell in function.__closure__ or () if cell != types.CellType()]
        defaults = function.__defaults__, function.__kwdefaults__
        return _name(function), code, *read, *captured, *defaults, *_overloads(function)

    def _of_object(self, item: Any) -> Sequence[Any]:
        match item:
            case types.ModuleType():
                if not _in_library(item.__name__):
                    self._modules.append(item)
                return [item.__name__]
            case type() if _in_library(item.__module__) or issubclass(item, BaseException):
                return [_name(item)]
            case type():
                members = {key: value for key, value in vars(item).items() if key not in _UNREAD}
                return _name(item), item.__bases__, members
            case np.ndarray() | np.generic():
                return str(item.dtype), item.shape, item.strides, hashlib.sha256(item.tobytes()).hexdigest()
            case numba.core.dispatcher.Dispatcher():
                self.dispatchers.append(item)
                return item.py_func, item.targetoptions, item.locals
            case numba.types.Type():
                return type(item), item.value if isinstance(item, numba.types.Omitted) else item.key
            case dict():
                return *item, *item.values()
            case set() | frozenset():
                return sorted(item, key=repr)
            case tuple():
                return type(item), tuple(item)
            case functools.partial():
                return item.func, item.args, item.keywords
            case property():
                return item.fget, item.fset
            case types.MethodType():
                return item.__func__, item.__self__
            case weakref.ref():
                return [item()]
        if wrapped := getattr(item, "__wrapped__", None):  # an intrinsic, a ufunc of Numba's or a static method
            return type(item), wrapped
        if hasattr(item, "__dict__") and not _in_library(type(item).__module__):
            return type(item), vars(item)
        return type(item), re.sub(r" at 0x\w+", "", repr(item))


@functools.cache
def read_code(code: types.CodeType) -> tuple[str, tuple[str, ...]]:
    """Return a hash of the instructions, and the globals and attributes that they name, with nested functions'."""
    names, constants = list(code.co_names), list[Any]()
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            constant, inner = read_code(constant)
            names += inner
        constants.append(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant)
    arguments = code.co_argcount, code.co_kwonlyargcount, code.co_flags, code.co_varnames, code.co_freevars
    text = repr((code.co_code, names, constants, arguments))
    return hashlib.sha256(text.encode()).hexdigest(), tuple(dict.fromkeys(names))


def _overloads(function: Any) -> Iterable[Any]:
    """Return what `numba.extending.overload` has registered to be compiled in a function's place."""
    templates = _templates(len(builtin_registry.globals)).get(id(function), ())
    return [getattr(template, "_overload_func", None) for template in templates]


@functools.lru_cache(1)
def _templates(count: int) -> dict[int, list[Any]]:
    """Return the first `count` of Numba's registrations, by the id of their function."""
    found: dict[int, list[Any]] = {}
    for function, kind in builtin_registry.globals[:count]:
        found.setdefault(id(function), []).extend(getattr(kind, "templates", ()))
    return found


@functools.cache
def _in_library(module: str | None) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def _name(code: Any) -> str:
    return f"{code.__module__}:{code.__qualname__}"

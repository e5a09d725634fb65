"""Describes a Cell as nested plain data: all that a compiler could read of it, but not its weights.

Library code, which is MindSpore's and that of packages that set `MSRL_CACHE_GRAPHS = True`, is described by name. A
user's code is described in full, with every global, closure, attribute and array that it can reach. Where that leads to
anything whose value cannot be told, such as a file, a clock or another package's C code, there is no fingerprint.
"""

import dis
import functools
import hashlib
import sys
import types
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import mindspore as ms
import numpy as np
from mindspore import nn

from msrl_cache.fingerprint import read_code
from msrl_core.engine import Engine
from msrl_core.state import Stateful
from msrl_state import walk
from msrl_state.authorship import may_read_state, module_of, names_in, promises

PROMISE = "MSRL_CACHE_GRAPHS"

# What MindSpore notes on every Cell about its own past, and the text of a constructor's arguments, with addresses.
_BOOKKEEPING = {
    *("_create_time", "_id", "arguments_key", "_compile_cache", "_phase_cache", "_compile_phase", "_compiled"),
    *("_exist_objs", "_exist_names", "_lazy_construct_sig", "_scope", "_param_prefix", "_cell_init_args"),
    *("_init_flag", "_is_check_and_refresh"),
}
_PURE_PACKAGES = {"math", "operator", "_operator", "functools", "itertools", "numpy", "typing", "abc"}
_IMPURE_BUILTINS = {"open", "eval", "exec", "input", "globals", "vars", "id", "hash", "__import__"}
_IMPURE_PREFIXES = ("load", "get_", "fromfile", "genfromtxt", "memmap", "random", "datetime", "context")
"""Of the members of a library's module, those that read files, settings or global generators."""
_NEVER_COMPILED = {"__repr__", "__post_init__", "__attrs_post_init__"}
_PLAIN_BASES = (object, tuple, list, dict, types.SimpleNamespace)
_MOST_FUNCTIONS = 500


class NoFingerprintError(Exception):
    """A Cell reaches something whose value cannot be described."""


class Fingerprint:
    """The description of `root`, whose weights are `parameters`.

    Attributes:
        text: The description.
        functions: The code of the user's functions that it covers.
    """

    def __init__(self, root: Any, parameters: Sequence[Any]) -> None:
        self.functions: set[types.CodeType] = set()
        self._numbers = {id(parameter): number for number, parameter in enumerate(parameters)}
        self._seen: dict[int, tuple[int, Any]] = {}
        self._classes: set[type] = set()
        self._names: set[str] = set()
        self._modules: list[types.ModuleType] = []
        self._unread: list[tuple[str, Any]] = []  # what library objects hold, and their own code keeps out of graphs
        self._stray_parameters = False
        self.text = repr((self._of(root, None), self._all_that_is_named()))
        if self.functions and self._stray_parameters:
            raise NoFingerprintError

    def _of(self, item: Any, slot: str | None) -> Any:
        """`slot` is the attribute of a library's object that holds `item`, or None if a user's code holds it."""
        if item is None or isinstance(
            item, str | bytes | int | float | np.generic | np.dtype | ms.Type | range | slice
        ):
            return repr(item)
        if isinstance(item, ms.Parameter):
            self._stray_parameters |= id(item) not in self._numbers
            return "parameter", self._numbers.get(id(item)), item.shape, str(item.dtype), item.requires_grad
        if isinstance(item, ms.Tensor):
            return str(item.dtype), _of_array(item.asnumpy())
        if (
            slot
            and isinstance(item, np.ndarray | np.random.Generator | Stateful | Engine)
            and not isinstance(item, nn.Cell)
        ):
            self._unread.append((slot, item))
            return "state"
        if isinstance(item, np.ndarray):
            return _of_array(item)
        if isinstance(item, Mapping | list | tuple | set | frozenset):
            own = may_read_state(type(item)) and (
                self._of_class(type(item)),
                self._of(getattr(item, "__dict__", None), None),
            )
            return type(item).__name__, own, self._of_items(item, slot)
        if isinstance(item, type):
            return self._of_class(item), self._of_constructors(item) if slot is None else None
        if id(item) in self._seen:
            return "again", self._seen[id(item)][0]
        self._seen[id(item)] = len(self._seen), item  # holding it keeps its id from being reused
        return self._of_object(item, slot)

    def _of_items(self, items: Any, slot: str | None) -> Any:
        if isinstance(items, Mapping):
            if not isinstance(items, dict | types.MappingProxyType):
                raise NoFingerprintError
            return {repr(self._of(key, slot)): self._of(value, slot) for key, value in items.items()}
        members = [self._of(member, slot) for member in items]
        return sorted(map(repr, members)) if isinstance(items, set | frozenset) else members

    def _of_object(self, item: Any, slot: str | None) -> Any:
        if isinstance(item, types.MethodType):
            return self._of((item.__func__, item.__self__), slot)
        if isinstance(item, functools.partial):
            return self._of((item.func, item.args, item.keywords), slot)
        if isinstance(item, property | staticmethod | classmethod):
            return type(item).__name__, self._of(item.fget if isinstance(item, property) else item.__func__, slot)
        if isinstance(item, types.ModuleType):
            return self._of_module(item)
        if name := _pure_name(item):
            return name
        if isinstance(item, types.FunctionType):
            if not _is_library(item):
                return self._of_users_function(item)
            captured = [cell.cell_contents for cell in item.__closure__ or ()]
            return _name(item), item.__code__.co_firstlineno, self._of((captured, item.__defaults__, vars(item)), "?")
        return self._of_class(type(item)), self._of_attributes(item)

    def _of_attributes(self, item: Any) -> Any:
        cls, members = type(item), _attributes(item)
        hidden = [key for key in getattr(cls, "unread_by_graphs", ()) if key in members]
        self._unread += [(key, members.pop(key)) for key in hidden]
        is_users = not _is_library(cls) and not any(
            _is_library(base) for base in cls.__mro__ if base not in nn.Cell.__mro__
        )
        return {key: self._of(member, None if is_users else key) for key, member in members.items()}

    def _of_class(self, cls: type) -> Any:
        words: list[Any] = [_name(cls)]
        for base in (each for each in cls.__mro__ if each not in self._classes and each not in _PLAIN_BASES):
            self._classes.add(base)
            if _is_library(base):
                if any(isinstance(member, types.FunctionType) and _is_patch(member) for member in vars(base).values()):
                    raise NoFingerprintError
            elif _package(base) not in _PURE_PACKAGES:
                if not may_read_state(base):  # of Python's own library, with state that is not in attributes
                    raise NoFingerprintError
                words.append((_name(base), self._of(_members(base), None)))
        return words

    def _of_constructors(self, cls: type) -> Any:
        """Code that holds a class may build it. Of an instance, only what its constructor left matters."""
        return self._of([vars(base).get("__init__") for base in cls.__mro__ if may_read_state(base)], None)

    def _of_users_function(self, function: Any) -> Any:
        code, scope = function.__code__, function.__globals__
        self.functions.add(code)
        self._names |= names_in(code)
        loaded = _globals_loaded(code)
        if not may_read_state(function) or len(self.functions) > _MOST_FUNCTIONS or _IMPURE_BUILTINS & set(loaded):
            raise NoFingerprintError
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        read = [scope[name] for name in loaded if name in scope]
        read += [cell.cell_contents for cell in cells.values() if cell != types.CellType()]
        own = function.__qualname__.rpartition(".")[0] if function.__name__ != "__init__" else None
        if "super" in loaded:  # which names its own class, without building one
            read = [
                self._of_class(each) if isinstance(each, type) and each.__qualname__ == own else each for each in read
            ]
        return (
            _name(function),
            read_code(code)[0],
            self._of((read, function.__defaults__, function.__kwdefaults__, vars(function)), None),
        )

    def _of_module(self, module: types.ModuleType) -> str:
        is_known = _is_library(module) or _package(module) in _PURE_PACKAGES
        if not (is_known or may_read_state(module)) or ("__getattr__" in vars(module) and not is_known):
            raise NoFingerprintError
        self._modules.append(module)
        return module.__name__

    def _all_that_is_named(self) -> list[Any]:
        """Describe each module's attribute, and each value that was passed over, that the user's code names."""
        words: list[Any] = []
        done: set[tuple[int, str]] = set()
        while True:
            computed, unread = "getattr" in self._names, self._unread
            named = [
                (at, name) for at, module in enumerate(self._modules) for name in sorted(self._names & {*vars(module)})
            ]
            attributes = [each for each in named if each not in done]
            values = [value for slot, value in unread if computed or slot in self._names]
            if computed and any(map(may_read_state, self._modules)):
                raise NoFingerprintError
            if not (attributes or values):
                return words
            done.update(attributes)
            self._unread = [(slot, value) for slot, value in unread if not (computed or slot in self._names)]
            words += [self._of(value, None) for value in values]
            words += [self._of_member(self._modules[at], name) for at, name in attributes]

    def _of_member(self, module: types.ModuleType, name: str) -> Any:
        member = vars(module)[name]
        if may_read_state(module) or (isinstance(member, types.FunctionType) and may_read_state(member)):
            return name, self._of(member, None)
        if name.startswith(_IMPURE_PREFIXES):
            raise NoFingerprintError
        if isinstance(member, types.ModuleType) and _package(member) == _package(module):
            return name, self._of(member, None)
        return name, identity(member)


def identity(item: Any) -> Any:
    """Describe a member of a library: a function by its own code, a constant by its value, the rest by its type."""
    if isinstance(item, types.FunctionType):
        return module_of(item), item.__qualname__, read_code(item.__code__)[0], identity(item.__defaults__)
    if isinstance(item, tuple):
        return [identity(member) for member in item]
    if isinstance(item, (*walk.SCALARS, ms.Type)) or (
        isinstance(item, ms.Tensor) and not isinstance(item, ms.Parameter)
    ):
        return Fingerprint(item, ()).text
    named = item if isinstance(item, type | types.ModuleType) else type(item)
    return module_of(named), named.__name__


def _attributes(item: Any) -> dict[str, Any]:
    if attrs.has(type(item)):
        return attrs.asdict(item, recurse=False) | getattr(item, "__dict__", {})
    if not hasattr(item, "__dict__"):
        raise NoFingerprintError
    members = vars(item)
    if not isinstance(item, nn.Cell):
        return dict(members)
    # The first export turns each absent table of hooks into an empty one.
    unset = {key for key, value in members.items() if key.startswith("_lazy_") and not value}
    return {key: members[key] for key in sorted(members.keys() - _BOOKKEEPING - unset)}


def _members(cls: type) -> dict[str, Any]:
    """Return what a user's class defines, without its constructor and what Python or a decorator has added."""
    found = {}
    for name, member in vars(cls).items():
        is_function = isinstance(member, types.FunctionType)
        is_generated = is_function and member.__code__.co_filename.startswith("<") and name.startswith("__")
        is_field = name in getattr(cls, "_fields", ()) or (attrs.has(cls) and name in attrs.fields_dict(cls))
        is_special = name == "_abc_impl" or (name.startswith("__") and not (is_function and may_read_state(member)))
        if not (is_generated or is_field or is_special or name in _NEVER_COMPILED or name == "__init__"):
            found[name] = member
    return found


def _of_array(array: Any) -> Any:
    if array.dtype.hasobject:
        raise NoFingerprintError
    return array.shape, array.dtype.str, hashlib.sha256(array.tobytes()).hexdigest()


def _pure_name(item: Any) -> str | None:
    """Return the name of a function that a package such as `math` or NumPy exports, and that reads no state."""
    module, name = "numpy" if isinstance(item, np.ufunc) else _package(item), str(getattr(item, "__name__", ""))
    is_export = module in _PURE_PACKAGES and vars(sys.modules[module]).get(name) is item
    return f"{module}:{name}" if is_export and not name.startswith(_IMPURE_PREFIXES) else None


@functools.cache
def _globals_loaded(code: types.CodeType) -> tuple[str, ...]:
    """Return the globals and builtins that code reads. An `import` counts as `__import__`."""
    names = [
        "__import__" if each.opname == "IMPORT_NAME" else each.argval
        for each in dis.get_instructions(code)
        if each.opname in ("LOAD_GLOBAL", "LOAD_NAME", "IMPORT_NAME")
    ]
    names += [name for inner in code.co_consts if isinstance(inner, types.CodeType) for name in _globals_loaded(inner)]
    return tuple(dict.fromkeys(names))


def _package(code: Any) -> str:
    has_module = isinstance(code, types.ModuleType) or hasattr(code, "__module__")
    return module_of(code).partition(".")[0] if has_module else ""


def _is_library(code: Any) -> bool:
    return _package(code) == "mindspore" or promises(_package(code), PROMISE)


def _is_patch(method: types.FunctionType) -> bool:
    return "__name__" in method.__globals__ and may_read_state(method)  # without a name, a library generated it


def _name(code: Any) -> str:
    return f"{module_of(code)}:{code.__qualname__}"

"""Keeps graphs that have been verified, since exporting is most of a short run's start-up.

A graph is found by a fingerprint of the whole Cell, and used only if every function that went into it is still the same
in memory, with the same globals. That is only sound for code that depends on nothing else, so a package promises it
with `MSRL_CACHE_GRAPHS = True` in its `__init__`: its Cells read no global that changes while they are bound, no code
of other packages but MindSpore and those that promise the same, and no NumPy array, generator or `Stateful` object
that is not a Cell. A Cell that reaches any other code is exported and verified every time.

A Cell's class may list in `unread_by_graphs` attributes that only Python reads. A new value then needs no new graph.
"""

import functools
import hashlib
import inspect
import json
import sys
import types
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import mindspore as ms
import numpy as np
from mindspore import nn
from mindspore.train.mind_ir_pb2 import ModelProto

from msrl_cache.fingerprint import read_code
from msrl_cache.store import cache_directory, read_entry, write_entry
from msrl_core.engine import Engine, Input, layout, leaves
from msrl_core.state import Stateful
from msrl_state import walk
from msrl_state.authorship import may_read_state, module_of, names_in, promises

_PROMISE = "MSRL_CACHE_GRAPHS"
# What MindSpore notes on every Cell about its own past, and the text of a constructor's arguments, with addresses.
_BOOKKEEPING = {
    *("_create_time", "_id", "arguments_key", "_compile_cache", "_phase_cache", "_compile_phase", "_compiled"),
    *("_exist_objs", "_exist_names", "_lazy_construct_sig", "_scope", "_param_prefix", "_cell_init_args"),
    *("_init_flag", "_is_check_and_refresh"),
}


class _UnknownCodeError(Exception):
    pass


class CachedGraph:
    """The place in the cache of a Cell's graph, for one engine and for inputs of these shapes and types."""

    def __init__(self, engine: Engine, cell: Any, inputs: Sequence[Input], parameters: Sequence[Any]) -> None:
        self._path: Path | None = None
        shapes = layout(inputs), [(array.shape, array.dtype.str) for array in leaves(inputs)]
        try:
            description = repr(_Fingerprint(parameters).of((cell, shapes)))
        except _UnknownCodeError:
            return
        packages = {name for name in list(sys.modules) if "." not in name and promises(name, _PROMISE)}
        own = [walk.package_of(base) for base in type(engine).__mro__ if issubclass(base, Engine)]
        used = sorted({*own, *(name for name in packages if f"'{name}." in description)})
        world = ms.__version__, ms.get_context("device_target"), ms.get_context("mode"), [*map(_source_digest, used)]
        self._path = cache_directory() / "graphs" / hashlib.sha256(repr((world, description)).encode()).hexdigest()

    def read(self) -> Any:
        """Return the model, or None if there is none for the code as it now is."""
        if self._path and (content := read_entry(self._path)):
            header, _, model = content.partition(b"\0")
            # The compiler imports some modules on first use. Until then, nobody can have changed them.
            if all(_code_digest(*name) == digest for *name, digest in json.loads(header) if name[0] in sys.modules):
                return ModelProto.FromString(model)
        return None

    def write(self, model: Any, compiled: Iterable[Any]) -> None:
        """Keep a model that was made from the functions in `compiled`."""
        functions = {(module_of(function), function.__qualname__): function for function in compiled}
        if self._path and not any(map(may_read_state, functions.values())):
            header = json.dumps([(*name, _code_digest(*name)) for name in sorted(functions)])
            write_entry(self._path, header.encode() + b"\0" + model.SerializeToString())


def _code_digest(module: str, path: str) -> str:
    """Hash what a qualified name now leads to, with the globals and module attributes that it names."""
    found: Any = sys.modules.get(module)
    for name in path.partition(".<locals>")[0].split("."):
        found = getattr(found, name, None)
    words = [_identity(found)]
    if isinstance(found := inspect.unwrap(found), types.FunctionType):
        names = sorted(names_in(found.__code__))
        named = [found.__globals__[name] for name in names if name in found.__globals__]
        modules = [vars(item) for item in named if isinstance(item, types.ModuleType)]
        words += map(_identity, (*named, *(table[name] for table in modules for name in names if name in table)))
    return hashlib.sha256(repr(words).encode()).hexdigest()


def _identity(item: Any) -> Any:
    if isinstance(item, types.FunctionType):
        return module_of(item), item.__qualname__, read_code(item.__code__)[0], _identity(item.__defaults__)
    if isinstance(item, tuple):
        return [_identity(member) for member in item]
    if isinstance(item, walk.SCALARS) or (isinstance(item, ms.Tensor) and not isinstance(item, ms.Parameter)):
        return _Fingerprint(()).of(item)
    named = item if isinstance(item, type | types.ModuleType) else type(item)
    return module_of(named), named.__name__


class _Fingerprint:
    """Describes objects as nested plain data: everything about them that a compiler could read, but not weights."""

    def __init__(self, parameters: Sequence[Any]) -> None:
        self._numbers = {id(parameter): number for number, parameter in enumerate(parameters)}
        self._seen: dict[int, tuple[int, Any]] = {}
        self._classes: set[type] = set()

    def of(self, item: Any) -> Any:
        if item is None or isinstance(item, str | bytes | int | float | np.generic | np.dtype | ms.Type):
            return repr(item)
        if isinstance(item, ms.Parameter):
            return "parameter", self._numbers.get(id(item)), item.shape, str(item.dtype), item.requires_grad
        if isinstance(item, ms.Tensor):
            return item.shape, str(item.dtype), hashlib.sha256(item.asnumpy().tobytes()).hexdigest()
        if isinstance(item, np.ndarray | np.random.Generator | Stateful | Engine) and not isinstance(item, nn.Cell):
            return "state"
        if isinstance(item, Mapping):
            return {repr(self.of(key)): self.of(value) for key, value in item.items()}
        if isinstance(item, list | tuple):
            return type(item).__name__, [self.of(member) for member in item]
        if isinstance(item, set | frozenset):
            return sorted(repr(self.of(member)) for member in item)
        if isinstance(item, type):
            return self._of_class(item)
        if id(item) in self._seen:
            return "again", self._seen[id(item)][0]
        self._seen[id(item)] = len(self._seen), item  # holding it keeps its id from being reused
        return self._of_object(item)

    def _of_object(self, item: Any) -> Any:
        if isinstance(item, types.MethodType):
            return self.of((item.__func__, item.__self__))
        if isinstance(item, types.FunctionType):
            captured = [cell.cell_contents for cell in item.__closure__ or ()]
            return _name(item), item.__code__.co_firstlineno, self.of((captured, item.__defaults__, vars(item)))
        name = self._of_class(type(item))
        if attrs.has(type(item)):
            return name, self.of(attrs.asdict(item, recurse=False))
        if not hasattr(item, "__dict__"):
            raise _UnknownCodeError
        members = vars(item)
        if isinstance(item, nn.Cell):  # the first export turns each absent table of hooks into an empty one
            unset = {key for key, value in members.items() if key.startswith("_lazy_") and not value}
            ignored = _BOOKKEEPING.union(unset, getattr(type(item), "unread_by_graphs", ()))
            members = {key: members[key] for key in sorted(members) if key not in ignored}
        return name, self.of(members)

    def _of_class(self, cls: type) -> str:
        for base in set(cls.__mro__) - self._classes:  # a user may have patched it
            self._classes.add(base)
            if any(isinstance(member, types.FunctionType) and _is_patch(member) for member in vars(base).values()):
                raise _UnknownCodeError
        return _name(cls)


def _is_patch(method: types.FunctionType) -> bool:
    return "__name__" in method.__globals__ and may_read_state(method)  # without a name, a library generated it


def _name(code: Any) -> str:
    package = module_of(code).partition(".")[0]
    if package != "mindspore" and not promises(package, _PROMISE):
        raise _UnknownCodeError
    return f"{module_of(code)}:{code.__qualname__}"


@functools.cache
def _source_digest(package: str) -> str:
    folders = getattr(sys.modules[package], "__path__", ())
    sources = sorted(path for folder in folders for path in Path(folder).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()

"""Keeps exported graphs in the kernel cache, since exporting is most of a short run's start-up.

A graph is found by a fingerprint of the whole Cell and of the source that it was built from. That is only sound for
code whose graphs depend on nothing else, so a package promises it with `MSRL_CACHE_GRAPHS = True` in its `__init__`:
its Cells read no global that can change, no code of other packages but MindSpore and those that promise the same, and
no NumPy array, generator or `Stateful` object that is not a Cell. A Cell that reaches any other code is exported
every time.

A Cell's class may list in `unread_by_graphs` attributes that only Python reads. A new value then needs no new graph.
"""

import contextlib
import functools
import hashlib
import os
import sys
import types
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import mindspore as ms
import numpy as np
from mindspore import nn
from mindspore.train.mind_ir_pb2 import ModelProto

from msrl_core.arrays import Array
from msrl_core.engine.base import Engine
from msrl_core.kernels import cache_directory
from msrl_core.state import Stateful

_PROMISE = "MSRL_CACHE_GRAPHS"
# What MindSpore notes on every Cell about its own past, and the text of a constructor's arguments, with addresses.
_BOOKKEEPING = {
    *("_create_time", "_id", "arguments_key", "_compile_cache", "_phase_cache", "_compile_phase", "_compiled"),
    *("_exist_objs", "_exist_names", "_lazy_construct_sig", "_scope", "_param_prefix", "_cell_init_args"),
}


class _UnknownCodeError(Exception):
    pass


def cached_model(call: Any, arrays: Sequence[Array], parameters: Sequence[Any], export: Callable[[], Any]) -> Any:
    """Return the model that `export()` gives for the function `call` on inputs like `arrays`."""
    try:
        description = _Fingerprint(parameters).of((call, [(array.shape, array.dtype.str) for array in arrays]))
    except _UnknownCodeError:
        return export()
    promised = sorted(name for name, module in list(sys.modules.items()) if "." not in name and _promises(module))
    world = ms.__version__, ms.get_context("device_target"), ms.get_context("mode"), [*map(_source_digest, promised)]
    path = cache_directory() / "graphs" / hashlib.sha256(repr((world, description)).encode()).hexdigest()
    with contextlib.suppress(OSError, zlib.error):  # zlib's checksum catches a damaged file
        return ModelProto.FromString(zlib.decompress(path.read_bytes()))
    model = export()
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_bytes(zlib.compress(model.SerializeToString()))
        draft.replace(path)
    return model


class _Fingerprint:
    """Describes objects as nested plain data: everything about them that a compiler could read, but not weights."""

    def __init__(self, parameters: Sequence[Any]) -> None:
        self._numbers = {id(parameter): number for number, parameter in enumerate(parameters)}
        self._seen: dict[int, tuple[int, Any]] = {}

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
            return _name(item)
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
        name = _name(type(item))
        if attrs.has(type(item)):
            return name, self.of(attrs.asdict(item, recurse=False))
        if not hasattr(item, "__dict__"):
            raise _UnknownCodeError
        members = vars(item)
        if isinstance(item, nn.Cell):  # the first export turns each absent table of hooks into an empty one
            unset = {key for key, value in members.items() if key.startswith("_lazy_") and not value}
            ignored = _BOOKKEEPING.union(unset, getattr(type(item), "unread_by_graphs", ()))
            members = {key: value for key, value in members.items() if key not in ignored}
        return name, self.of(members)


def _name(code: Any) -> str:
    package = str(code.__module__).partition(".")[0]
    if package != "mindspore" and not _promises(sys.modules.get(package)):
        raise _UnknownCodeError
    return f"{code.__module__}:{code.__qualname__}"


def _promises(package: Any) -> bool:
    return getattr(package, "__dict__", {}).get(_PROMISE) is True


@functools.cache
def _source_digest(package: str) -> str:
    sources = sorted(Path(sys.modules[package].__path__[0]).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()

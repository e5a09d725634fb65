"""Keeps graphs that have been verified, since exporting is most of a short run's start-up.

A graph is found by a fingerprint of the whole Cell, and used only if every library function that went into it is still
the same in memory, with the same globals. A package counts as a library if it has `MSRL_CACHE_GRAPHS = True` in its
`__init__`. That promises that its Cells read no global that changes while they are bound, no code of other packages but
MindSpore and those that promise the same, and no NumPy array, generator or `Stateful` object that is not a Cell.

A Cell's class may list in `unread_by_graphs` attributes that only Python reads. A new value then needs no new graph.
"""

import functools
import hashlib
import inspect
import json
import sys
import types
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mindspore as ms
from mindspore.train.mind_ir_pb2 import ModelProto

from msrl_cache.store import cache_directory, read_entry, write_entry
from msrl_core.engine import Engine, Input, layout, leaves
from msrl_engine_mindspore.fingerprint import PROMISE, Fingerprint, NoFingerprintError, identity
from msrl_state import walk
from msrl_state.authorship import may_read_state, module_of, names_in, promises


class CachedGraph:
    """The place in the cache of a Cell's graph, for one engine and for inputs of these shapes and types.

    Without an engine, it is the place of a graph that has not been verified, which no engine reads.
    """

    def __init__(self, engine: Engine | None, cell: Any, inputs: Sequence[Input], parameters: Sequence[Any]) -> None:
        self._path: Path | None = None
        shapes = layout(inputs), [(array.shape, array.dtype.str) for array in leaves(inputs)]
        try:
            fingerprint = Fingerprint((cell, shapes), parameters)
        except (NoFingerprintError, RecursionError):
            return
        description, self._covered = fingerprint.text, fingerprint.functions
        packages = {name for name in list(sys.modules) if "." not in name and promises(name, PROMISE)}
        own = [walk.package_of(base) for base in type(engine).__mro__ if issubclass(base, Engine)]
        used = sorted({walk.package_of(CachedGraph), *own, *(name for name in packages if f"'{name}." in description)})
        world = ms.__version__, ms.get_context("device_target"), ms.get_context("mode"), [*map(_source_digest, used)]
        key = repr((world, engine is None, description))
        self._path = cache_directory() / "graphs" / hashlib.sha256(key.encode()).hexdigest()

    def read(self) -> Any:
        """Return the model, or None if there is none for the code as it now is."""
        if self._path and (content := read_entry(self._path)):
            header, _, model = content.partition(b"\0")
            # The compiler imports some modules on first use. Until then, nobody can have changed them.
            if all(_code_digest(*name) == digest for *name, digest in json.loads(header) if name[0] in sys.modules):
                return ModelProto.FromString(model)
        return None

    def write(self, model: Any, compiled: Sequence[Any]) -> None:
        """Keep a model that was made from the functions in `compiled`."""
        if self._path and all(each.__code__ in self._covered for each in compiled if may_read_state(each)):
            names = {(module_of(each), each.__qualname__) for each in compiled if not may_read_state(each)}
            header = json.dumps([(*name, _code_digest(*name)) for name in sorted(names)])
            write_entry(self._path, header.encode() + b"\0" + model.SerializeToString())


def _code_digest(module: str, path: str) -> str:
    """Hash what a qualified name now leads to, with the globals and module attributes that it names."""
    found: Any = sys.modules.get(module)
    for name in path.partition(".<locals>")[0].split("."):
        found = getattr(found, name, None)
    words = [identity(found)]
    if isinstance(found := inspect.unwrap(found), types.FunctionType):
        names = sorted(names_in(found.__code__))
        named = [found.__globals__[name] for name in names if name in found.__globals__]
        modules = [vars(item) for item in named if isinstance(item, types.ModuleType)]
        words += map(identity, (*named, *(table[name] for table in modules for name in names if name in table)))
    return hashlib.sha256(repr(words).encode()).hexdigest()


@functools.cache
def _source_digest(package: str) -> str:
    folders = getattr(sys.modules[package], "__path__", ())
    sources = sorted(path for folder in folders for path in Path(folder).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()

"""Keeps Numba's machine code for kernels, by the fingerprint of all that went into it."""

import contextlib
import hashlib
import itertools
import pickle
import secrets
import sys
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import bytecode, caching, compiler, serialize, sigutils
from numba.core.runtime import rtsys

from msrl_cache.fingerprint import Fingerprint
from msrl_cache.store import cache_directory, read_entry, say_once, write_entry

# Numba names a function's symbol by this count. If every process began at 1, two cached versions of a helper could
# share a name, and the linker would give both kernels the first.
bytecode.FunctionIdentity._unique_ids = itertools.count(secrets.randbits(62))

_VERSIONS = sys.version, numba.__version__, llvmlite.__version__, np.__version__


class HelperCache(caching.NullCache):
    """Stores nothing, and notes which versions of a function have been compiled in this process."""

    def __init__(self, dispatcher: Any) -> None:
        self.dispatcher = dispatcher
        self.versions: set[str] = set()

    def save_overload(self, signature: Any, result: Any) -> None:
        self.versions.add(Fingerprint(self.dispatcher).digest)


class KernelCache(HelperCache):
    """Keeps a kernel in one file for each signature, named by the fingerprint of its code.

    Numba's own cache goes by the kernel's source file, so it misses a change to a helper, and fails on a damaged file.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # all that loading needs of `context.refresh`, which takes ten times as long
        code = Fingerprint(self.dispatcher)
        arguments = tuple(sigutils.normalize_signature(signature)[0])
        if content := read_entry(self._path(code, arguments, context.codegen())):
            with contextlib.suppress(Exception):  # it may name a module that this process cannot import
                stored, parts = pickle.loads(content)  # noqa: S301 (Numba's own format, and machine code in any case)
                if stored == arguments:  # a class defined in a script is another one in each process
                    self.versions.add(code.digest)
                    return compiler.CompileResult._rebuild(context, *parts)
        say_once(f"Compiling kernels that no earlier run has needed. They are kept in {cache_directory()}.")
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        super().save_overload(signature, result)
        code, arguments = Fingerprint(self.dispatcher), tuple(result.signature.args)
        if result.lifted or result.library.has_dynamic_globals or any(map(_is_stale, code.dispatchers)):
            return
        with contextlib.suppress(pickle.PicklingError, TypeError):
            content = serialize.dumps((arguments, result._reduce()))
            write_entry(self._path(code, arguments, result.codegen), content)

    def _path(self, code: Fingerprint, arguments: tuple[Any, ...], codegen: Any) -> Path:
        settings = _VERSIONS, codegen.magic_tuple(), numba.config.BOUNDSCHECK, numba.config.OPT
        key = repr((code.digest, Fingerprint(arguments).digest, settings))
        return cache_directory() / "kernels" / f"{hashlib.sha256(key.encode()).hexdigest()}.nbc"


def _is_stale(dispatcher: Any) -> bool:
    """Whether what a function reads has changed since it was compiled. Its callers still get the old machine code."""
    return bool(getattr(dispatcher._cache, "versions", set()) - {Fingerprint(dispatcher).digest})

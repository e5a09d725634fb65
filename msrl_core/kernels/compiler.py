"""Compiles kernels once per machine, and binds them to their arrays."""

import functools
import hashlib
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import event

from msrl_core.notices import log

Call = Callable[[], Any]
"""A computation with its inputs and outputs already attached."""

# Without Numba's runtime a kernel cannot allocate, and an array argument costs 7 ns instead of 35.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}


def cache_directory() -> Path:
    """Return the kernel cache: `MSRL_CACHE_DIR`, or the user's cache folder. It is safe to delete."""
    return Path(os.environ.get("MSRL_CACHE_DIR") or platformdirs.user_cache_dir("msrl"))


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile `function` with Numba on first use and keep it in the kernel cache.

    A kernel allocates nothing and checks no index. Use it as `@kernel`, or with Numba's options, as
    `@kernel(nogil=True)`. Its cached code is dropped when any Python file in its folder changes.
    """
    if function is None:
        return functools.partial(kernel, **options)
    source = Path(inspect.getfile(function))
    if not source.is_file():  # a notebook's cell
        return numba.njit(**(_OPTIONS | options))(function)
    version = _digest(source.parent) + _digest(Path(__file__).parent)
    previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(cache_directory() / version)
    try:
        return numba.njit(cache=True, **(_OPTIONS | options))(function)
    finally:
        numba.config.CACHE_DIR = previous


def helper(function: Callable[..., Any]) -> Any:
    """Make `function` callable from kernels, which compile it into their own code."""
    return numba.njit(forceinline=True, **_OPTIONS)(function)


def bind(compiled: Any, *arguments: Any) -> Call:
    """Return a call of the kernel `compiled` on these very arrays, with type dispatch already done."""
    signature = tuple(numba.typeof(argument) for argument in arguments)
    with event.install_listener("numba:compile", _ColdCache()):
        return functools.partial(compiled.compile(signature), *arguments)


@functools.cache
def _digest(folder: Path) -> str:
    """Numba notices a change to a kernel's own file only, not to the helpers that it calls."""
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:8]


class _ColdCache(event.Listener):
    def on_start(self, _: event.Event) -> None:
        _explain_wait()

    def on_end(self, _: event.Event) -> None:
        pass


@functools.cache
def _explain_wait() -> None:
    log.info("Compiling kernels for this CPU. This happens once; they are kept in %s.", cache_directory())

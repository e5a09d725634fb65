"""Compiles kernels once per machine, and binds them to their arrays."""

import functools
import pkgutil
from collections.abc import Callable
from typing import Any

import numba
from numba.core.caching import NullCache

from msrl_core.discovery import find_backend

Call = Callable[[], Any]
"""A function without arguments, whose input and output arrays are already bound."""

# Without Numba's runtime a kernel cannot allocate, and an array argument costs 7 ns instead of 35.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile `function` with Numba on first use and keep it on disk if a plugin provides a cache.

    A kernel allocates nothing and checks no index. Use it as `@kernel`, or with Numba's options, as
    `@kernel(nogil=True)`. It is compiled again when its code changes, or that of a helper, or a global that they read.
    """
    if function is None:
        return functools.partial(kernel, **options)
    dispatcher = numba.njit(**(_OPTIONS | options))(function)
    dispatcher._cache = _CacheOnFirstUse(dispatcher, "kernel_cache")
    return dispatcher


def helper(function: Callable[..., Any]) -> Any:
    """Make `function` callable from kernels, which compile it into their own code."""
    dispatcher = numba.njit(forceinline=True, **_OPTIONS)(function)
    dispatcher._cache = _CacheOnFirstUse(dispatcher, "helper_cache")
    return dispatcher


def bind(compiled: Any, *arguments: Any) -> Call:
    """Return a call of the kernel `compiled` on these very arrays, with type dispatch already done."""
    signature = tuple(numba.typeof(argument) for argument in arguments)
    call = functools.partial(compiled.compile(signature), *arguments)
    result = compiled.overloads[signature]  # for native code that makes the call itself:
    address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    vars(call).update(address=address, returns=str(result.signature.return_type))
    return call


class _CacheOnFirstUse(NullCache):
    """Hands over to a backend when its function is first compiled. At import, plugins may still be loading."""

    def __init__(self, dispatcher: Any, backend: str) -> None:
        self._dispatcher, self._backend = dispatcher, backend

    def load_overload(self, signature: Any, context: Any) -> Any:
        entry = find_backend(self._backend)
        # Numba's lock is held, so `entry.load`, which takes another, could deadlock.
        cache = self._dispatcher._cache = pkgutil.resolve_name(entry.target)(self._dispatcher) if entry else NullCache()
        return cache.load_overload(signature, context)

"""Compiles kernels once per machine, and binds them to their arrays."""

import functools
from collections.abc import Callable
from typing import Any

import numba

from msrl_core.kernels.cache import HelperCache, KernelCache

Call = Callable[[], Any]
"""A computation with its inputs and outputs already attached."""

# Without Numba's runtime a kernel cannot allocate, and an array argument costs 7 ns instead of 35.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile `function` with Numba on first use and keep it in the kernel cache.

    A kernel allocates nothing and checks no index. Use it as `@kernel`, or with Numba's options, as
    `@kernel(nogil=True)`. It is compiled again when its code changes, or that of a helper, or a global that they read.
    """
    if function is None:
        return functools.partial(kernel, **options)
    dispatcher = numba.njit(**(_OPTIONS | options))(function)
    dispatcher._cache = KernelCache(dispatcher)
    return dispatcher


def helper(function: Callable[..., Any]) -> Any:
    """Make `function` callable from kernels, which compile it into their own code."""
    dispatcher = numba.njit(forceinline=True, **_OPTIONS)(function)
    dispatcher._cache = HelperCache(dispatcher)
    return dispatcher


def bind(compiled: Any, *arguments: Any) -> Call:
    """Return a call of the kernel `compiled` on these very arrays, with type dispatch already done."""
    signature = tuple(numba.typeof(argument) for argument in arguments)
    return functools.partial(compiled.compile(signature), *arguments)

"""Hands kernels to Numba, which compiles each for this CPU on first use and keeps it in the kernel cache."""

import functools
import hashlib
from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import intrinsic

from msrl_core.kernels import bind, kernel
from msrl_engine_cpu.faults import OutOfRangeError
from msrl_engine_cpu.kernels.code import Arguments, Value, builder, when

_emitters: dict[str, Callable[[Arguments], Value | None]] = {}


@intrinsic(prefer_literal=True)
def _emit(typing_context: Any, name: Any, address: Any) -> Any:
    def generate(context: Any, llvm_builder: Any, signature: Any, values: Any) -> Any:
        builder.set(llvm_builder)
        failed = _emitters[name.literal_value](Arguments(Value(values[1], "int64")))
        if failed is not None:
            with when(failed):
                context.call_conv.return_user_exc(llvm_builder, OutOfRangeError, ())
        return context.get_dummy_value()

    return types.void(name, address), generate


@functools.cache
def compiled(emitter: Callable[..., Value | None], *variant: Any) -> Any:
    """Return `emitter(arguments, *variant)` as a Numba kernel, whose one argument is the address of the arguments.

    If the emitter returns a condition, the kernel raises `OutOfRangeError` when it holds.
    """
    name = f"{emitter.__name__}_{hashlib.sha256(repr(variant).encode()).hexdigest()[:12]}"
    _emitters[name] = lambda arguments: emitter(arguments, *variant)

    def entry(address: int) -> None:
        _emit(name, address)

    entry.__qualname__ = name  # names the files in the cache, and the symbol
    return kernel(entry, nogil=getattr(emitter, "nogil", False), no_cfunc_wrapper=False)


@functools.cache
def address(emitter: Callable[..., None], *variant: Any) -> int:
    """Return the address of a kernel as a C function."""
    dispatcher = compiled(emitter, *variant)
    bind(dispatcher, 0)
    (result,) = dispatcher.overloads.values()
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name))

"""Hands kernels to Numba, which compiles each for this CPU on first use and keeps it in the kernel cache."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from numba import types
from numba.extending import intrinsic

from msrl_core.kernels import bind, kernel
from msrl_engine_cpu.kernels.code import Arguments, Value, builder, when


@functools.cache
def compiled(emitter: Callable[..., Mapping[type, Value] | None], *variant: Any) -> Any:
    """Return `emitter(arguments, *variant)` as a Numba kernel, whose one argument is the address of the arguments.

    The emitter may return a condition for each of some exceptions. The kernel raises the one whose condition holds.
    """

    @intrinsic
    def emit(typing_context: Any, address: Any) -> Any:
        def generate(context: Any, llvm_builder: Any, signature: Any, values: Any) -> Any:
            builder.set(llvm_builder)
            failures = emitter(Arguments(Value(values[0], "int64")), *variant) or {}
            for exception, failed in failures.items():
                with when(failed):
                    context.call_conv.return_user_exc(llvm_builder, exception, ())
            return context.get_dummy_value()

        return types.void(address), generate

    def entry(address: int) -> None:
        emit(address)

    entry.__qualname__ = emitter.__name__  # names the symbol, for a profiler
    return kernel(entry, nogil=getattr(emitter, "nogil", False), no_cfunc_wrapper=False)


@functools.cache
def address(emitter: Callable[..., None], *variant: Any) -> int:
    """Return the address of a kernel as a C function."""
    dispatcher = compiled(emitter, *variant)
    bind(dispatcher, 0)
    (result,) = dispatcher.overloads.values()
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name))

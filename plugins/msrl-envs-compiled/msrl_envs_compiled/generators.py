"""A `numpy.random.Generator` for each copy, whose whole state is one element of an array.

Numba and NumPy both draw through three C functions. Here those are msrl's SplitMix64, so a function draws the same
numbers compiled as in Python.
"""

import ctypes
import functools
import threading
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload, overload_method, register_jitable, register_model
from numba.np.random.generator_core import NumPyRandomGeneratorTypeModel

from msrl_core.arrays import Array
from msrl_core.kernels import bits, kernel, uniform

_NUMPY = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")
_DRAWS = {
    "next_uint64": (types.uint64, lambda state: bits(state, 0)),
    "next_uint32": (types.uint32, lambda state: bits(state, 0) >> np.uint64(32)),
    "next_double": (types.float64, lambda state: uniform(state, 0)),
}


class _GeneratorType(types.NumPyRandomGeneratorType):
    """Numba's type, with the everyday methods that it lacks."""


_GENERATOR = _GeneratorType("CopyGenerator")
_GENERATOR.name = "CopyGenerator"
register_model(_GeneratorType)(NumPyRandomGeneratorTypeModel)


def generator(streams: Array, copy: int) -> np.random.Generator:
    """Return the generator whose state is `streams[copy]`. Kernels can call this too."""
    return np.random.Generator(_BitGenerator(streams[copy:]))  # type: ignore[arg-type]


class _BitGenerator:
    """All that NumPy asks of a bit generator: a lock, and a capsule with its `bitgen_t`."""

    def __init__(self, state: Array) -> None:
        wide, narrow, real = _draw_addresses()
        self._state, self._struct = state, (ctypes.c_void_p * 5)(state.ctypes.data, wide, narrow, real, wide)
        self.lock, self.capsule = threading.Lock(), _new_capsule(self._struct, _CAPSULE_NAME, None)


_CAPSULE_NAME = b"BitGenerator"
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


def _draw_address(context: Any, builder: Any, name: str) -> Any:
    """Define one of the three C functions in the module that is being built, and return its address."""
    (result, draw), word = _DRAWS[name], context.get_value_type(types.uintp)
    function_type = ir.FunctionType(context.get_value_type(result), [word])
    function = cgutils.get_or_insert_function(builder.module, function_type, f"msrl_{name}")
    if function.is_declaration:
        function.linkage, signature = "internal", result(types.CPointer(types.uint64))
        compiled, body = (
            context.compile_subroutine(builder, draw, signature),
            ir.IRBuilder(function.append_basic_block()),
        )
        state = body.inttoptr(function.args[0], context.get_value_type(signature.args[0]))
        body.ret(context.call_internal_no_propagate(body, compiled.fndesc, signature, [state])[1])
    return builder.ptrtoint(function, word)


@intrinsic
def _addresses(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.pack_array(builder, [_draw_address(context, builder, name) for name in _DRAWS])

    return types.UniTuple(types.uintp, len(_DRAWS))(), generate


@functools.cache
def _draw_addresses() -> tuple[int, int, int]:
    return _addresses_kernel()


@kernel
def _addresses_kernel() -> Any:
    return _addresses()


@intrinsic
def _generator_at(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        made = cgutils.create_struct_proxy(_GENERATOR)(context, builder)
        source = cgutils.create_struct_proxy(types.NumPyRandomBitGeneratorType("bit_generator"))(context, builder)
        source.state = arguments[0]
        for name in _DRAWS:
            setattr(source, f"fnptr_{name}", _draw_address(context, builder, name))
        made.bit_generator = source._getvalue()
        return made._getvalue()

    return _GENERATOR(types.uintp), generate


@overload(generator, jit_options={"forceinline": True})
def _compiled_generator(streams, copy):  # type: ignore[no-untyped-def]  # Numba compares the two signatures
    return lambda streams, copy: _generator_at(streams.ctypes.data + np.uintp(8 * copy))


@intrinsic
def _numbas(_: Any, rng: Any) -> Any:
    return _NUMPY(rng), lambda context, builder, signature, arguments: arguments[0]


def _is_absent(argument: Any) -> bool:
    return argument is None or isinstance(argument, types.NoneType | types.Omitted)


@overload_method(_GeneratorType, "integers")
def _integers(rng, low, high=None, size=None, dtype=np.int64, endpoint=False):  # type: ignore[no-untyped-def]
    span = _from_zero if _is_absent(high) else _as_given

    def draw(rng, low, high=None, size=None, dtype=np.int64, endpoint=False):  # type: ignore[no-untyped-def]
        least, greatest = span(low, high)
        return _numbas(rng).integers(least, greatest, size, dtype, endpoint)

    return draw


@overload_method(_GeneratorType, "choice")
def _choice(rng, a, p=None):  # type: ignore[no-untyped-def]
    options = _count_options if isinstance(a, types.Integer) else _list_options

    def evenly(rng, a, p=None):  # type: ignore[no-untyped-def]
        return options(a)[rng.integers(len(options(a)))]

    def weighted(rng, a, p=None):  # type: ignore[no-untyped-def]
        cumulative = np.cumsum(np.asarray(p))
        if len(cumulative) != len(options(a)) or not abs(cumulative[-1] - 1) < 1e-6 or np.asarray(p).min() < 0:
            raise ValueError("`p` must hold a probability for each option, and sum to 1.")
        return options(a)[np.searchsorted(cumulative / cumulative[-1], rng.random(), side="right")]

    return evenly if _is_absent(p) else weighted


_from_zero = register_jitable(lambda high, _: (0, high))
_as_given = register_jitable(lambda low, high: (low, high))
_count_options = register_jitable(lambda count: np.arange(count))
_list_options = register_jitable(lambda options: options)
_GeneratorType.methods = _integers, _choice  # so that the kernel cache sees a change to them

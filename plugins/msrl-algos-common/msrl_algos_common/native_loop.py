"""Repeats a list of bound calls in native code, so that many steps cost one call from Python."""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

from msrl_core.arrays import Array
from msrl_core.kernels import Call, bind, kernel

_WANTED, _ROUNDS, _POSITION = range(3)
_SAMPLES = {"none": None, "int64": 0}
"""A value of each type that a kernel may return."""


class NativeLoop:
    """Makes `calls` in order, round after round, until one returns a number other than 0.

    It runs the very kernels that they are bound to. A call may also be a method of an object whose `current_call()`
    returns such a kernel, as an engine's bindings are.
    """

    def __init__(self, calls: Sequence[Call]) -> None:
        self._calls, self._place = list(calls), np.zeros(3, np.int64)
        owners: dict[int, Any] = {index: getattr(call, "__self__", None) for index, call in enumerate(calls)}
        self._changing = [(i, owner.current_call) for i, owner in owners.items() if hasattr(owner, "current_call")]
        self._run = None if self._changing else self._bind()

    def is_native(self) -> bool:
        """Return whether each call is a kernel just now, which `run` needs."""
        for index, current in self._changing:
            if (call := current()) is not self._calls[index]:
                self._calls[index] = call
                self._run = self._bind()
        return self._run is not None

    def run(self, rounds: int) -> int:
        """Return the number that stopped it, or 0 after so many rounds."""
        assert self._run
        self._place[_WANTED], self._place[_ROUNDS] = rounds, 0
        return self._run()

    @property
    def rounds(self) -> int:
        """The whole rounds of the last run."""
        return self._place.item(_ROUNDS)

    @property
    def position(self) -> int:
        """The index of the call that stopped the last run, or that raised."""
        return self._place.item(_POSITION)

    def _bind(self) -> Call | None:
        calls: list[Any] = self._calls
        if any(getattr(call, "returns", None) not in _SAMPLES for call in calls):
            return None
        addresses, results = np.array([call.address for call in calls]), tuple(_SAMPLES[call.returns] for call in calls)
        return bind(_repeat, self._place, addresses, tuple(call.args for call in calls), results)


@kernel
def _repeat(place: Array, addresses: Array, arguments: tuple[Any, ...], results: tuple[Any, ...]) -> int:
    while place[_ROUNDS] < place[_WANTED]:
        result = _call_each(place[_POSITION:].ctypes, addresses.ctypes, arguments, results)
        if result:
            return result
        place[_ROUNDS] += 1
    return 0


@intrinsic
def _call_each(_: Any, position: Any, addresses: Any, arguments: Any, results: Any) -> Any:
    """Call the functions at `addresses` by Numba's own convention, which passes exceptions on.

    `results` has a value of the type that each returns.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, word = context.call_conv, context.get_value_type(numba.int64)
        where, table, outcome = values[0], values[1], cgutils.alloca_once_value(builder, word(0))
        builder.store(word(0), outcome)
        for index, (types, returned) in enumerate(zip(arguments, results, strict=True)):
            with builder.if_then(builder.icmp_signed("==", builder.load(outcome), word(0))):
                builder.store(word(index), where)
                address = builder.load(builder.gep(table, [word(index)]))
                function = builder.inttoptr(address, convention.get_function_type(returned, types).as_pointer())
                given = cgutils.unpack_tuple(builder, builder.extract_value(values[2], index))
                status, result = convention.call_function(builder, function, returned, types, given)
                with cgutils.if_unlikely(builder, status.is_error):
                    convention.return_status_propagate(builder, status)
                if returned == numba.int64:
                    builder.store(result, outcome)
        return builder.load(outcome)

    pointer = numba.types.CPointer(numba.int64)
    return numba.int64(pointer, pointer, arguments, results), generate

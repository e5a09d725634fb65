"""Keeps each Parameter of a bound Cell in one place, in memory that it shares with no other.

MindSpore's `set_data`, `load_param_into_net` and `load_state_dict` all end in `Parameter.assign_value`, which does not
copy: it points the Parameter at the memory of the new value. A bound call would go on training the old memory, and a
target network loaded from its source would follow it from then on. Importing this module makes that method copy.
"""

import contextlib
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import nn

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.engine import aligned_copy
from msrl_state import adoption, walk

__all__ = ["memory", "numbered", "on_cpu", "read_all", "write_all"]

_pinned: dict[int, Array] = {}
_point_at = ms.Tensor.assign_value


def owner(cell: Any) -> Any:
    """Return the Cell itself, or the Cell whose method `cell` is."""
    found = getattr(cell, "__self__", cell)
    if not isinstance(found, nn.Cell):
        raise InputError(f"An engine runs a Cell or a method of a Cell, not {cell!r}. Wrap it in an `nn.Cell`.")
    return found


def on_cpu() -> bool:
    """Return whether MindSpore computes on the CPU."""
    return ms.get_context("device_target") == "CPU"


def pin_all(cell: Any, more: Sequence[Any] = ()) -> list[Any]:
    """Return the Parameters that `cell` holds and `more`, each once, pinned if they live on the CPU."""
    parameters = list({id(each): each for each in (*walk.parameters(owner(cell)).values(), *more)}.values())
    if on_cpu():
        # By default operators return before they have run, and a view of a Parameter is stale for a while.
        ms.runtime.launch_blocking()
        for parameter in parameters:
            memory(parameter)
    return parameters


def memory(parameter: Any) -> Array:
    """Return a view of `parameter`'s memory. The first call permanently moves it to a cache-aligned address."""
    if id(parameter) not in _pinned:
        array = aligned_copy(parameter.asnumpy())
        _point_at(parameter, ms.Tensor.from_numpy(array))
        _pinned[id(parameter)] = array
        weakref.finalize(parameter, _pinned.pop, id(parameter))
    return _pinned[id(parameter)]


@contextlib.contextmanager
def numbered(parameters: Sequence[Any]) -> Iterator[None]:
    """Temporarily rename the Parameters `p0`, `p1` and so on. Their own names change with nesting, and can clash."""
    with contextlib.ExitStack() as stack:
        for index, parameter in enumerate(parameters):
            stack.callback(setattr, parameter, "name", parameter.name)
            parameter.name = f"p{index}"
        yield


def read_all(parameters: Sequence[Any]) -> list[Array]:
    """Return a copy of each Parameter's value."""
    return [np.array(_pinned[id(each)] if id(each) in _pinned else each.asnumpy()) for each in parameters]


def write_all(parameters: Sequence[Any], values: Sequence[Array]) -> None:
    """Give each Parameter a value of its own shape and type."""
    for parameter, value in zip(parameters, values, strict=True):
        if id(parameter) in _pinned:
            _pinned[id(parameter)][...] = value
        else:
            parameter.assign_value(ms.Tensor.from_numpy(value))


def _assign_value(parameter: Any, value: Any) -> Any:
    array = _pinned.get(id(parameter))
    if array is None:
        return _point_at(parameter, ms.Tensor(value.asnumpy()))
    if tuple(value.shape) != array.shape:
        raise InputError(
            f"The Parameter {parameter.name!r} is bound with shape {array.shape}, and cannot take a value of shape "
            f"{tuple(value.shape)}. Build a new Cell for the new shape."
        )
    array[...] = value.asnumpy()
    return parameter


ms.Parameter.assign_value = _assign_value
adoption.install()

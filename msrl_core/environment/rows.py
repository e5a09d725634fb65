"""Writes what one copy returned into its row of a batch, never by broadcasting."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from msrl_core.arrays import Array, as_array
from msrl_core.environment.space import BaseSpace, DictSpace, Space, TupleSpace
from msrl_core.errors import InputError

__all__ = ["Writer", "cast_exactly", "conform"]

Writer = Callable[[Any], None]

_NUMBERS, _INTEGERS = (float, int, np.number, np.bool_), (int, np.int64)


def row_writer(space: BaseSpace, batch: Any, index: int, what: str) -> Writer:
    """Return a function that copies a value of `space` into row `index` of `batch`. Errors call the value `what`."""
    if isinstance(space, DictSpace | TupleSpace):
        return _parts_writer(space, batch, index, what)
    assert isinstance(space, Space)
    row, shape, ndarray = batch[index, ...], space.shape, np.ndarray

    def write_number(value: Any) -> None:
        batch[index] = value if isinstance(value, _NUMBERS) else conform(value, shape, what)

    def write_array(value: Any) -> None:
        row[...] = value if type(value) is ndarray and value.shape == shape else conform(value, shape, what)

    def write_whole_numbers(value: Any) -> None:
        value = value if type(value) is ndarray and value.shape == shape else conform(value, shape, what)
        row[...] = value if value.dtype == dtype else cast_exactly(value, dtype, what)

    def write_integer(value: Any) -> None:
        if type(value) is scalar or (type(value) in _INTEGERS and 0 <= value <= greatest):
            batch[index] = value
        else:
            write_whole_numbers(value)

    if (dtype := space.np_dtype).kind in "iu":
        scalar, greatest = dtype.type, np.iinfo(dtype).max
        return write_whole_numbers if shape else write_integer
    return write_array if shape else write_number


def cast_exactly(value: Array, dtype: np.dtype[Any], what: str) -> Array:
    """Return `value` as integers of `dtype`. It is an error if that would round or overflow any of it."""
    cast = (np.nan_to_num(value, posinf=0, neginf=0) if value.dtype.kind == "f" else value).astype(dtype)
    if np.count_nonzero(changed := cast != value):
        raise InputError(
            f"The environment's {what} holds {value[changed].flat[0]}, which changes when stored as {dtype}. "
            "Return whole numbers within its space, or declare wider bounds or a space of floats."
        )
    return cast


def conform(value: Any, shape: tuple[int, ...], what: str) -> Array:
    """Return `value` as an array of numbers with `shape`. A last axis of size one may be extra or missing.

    A single number may have any axes.
    """
    try:
        array = as_array(value)
    except ValueError:  # ragged, such as Gymnasium's (observation, info)
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise InputError(f"The environment's {what} is {value!r:.200}. It must be numbers with shape {shape}.")
    is_number = array.size == 1 == math.prod(shape)
    if not is_number and array.shape not in (shape, (*shape, 1)) and (*array.shape, 1) != shape:
        raise InputError(
            f"The environment's {what} has shape {array.shape}, but {shape} is needed. "
            "Make what the environment returns agree with the spaces that it declares."
        )
    return array.reshape(shape)


def _parts_writer(space: DictSpace | TupleSpace, batch: Any, index: int, what: str) -> Writer:
    writers = [
        (key, row_writer(part, batch[key], index, f"{what}[{key!r}]"), *_float_row(part, batch[key], index))
        for key, part in space.parts.items()
    ]
    ndarray = np.ndarray

    def write_parts(value: Any) -> None:
        for key, write, row, shape in writers:
            try:
                part = value[key]
            except (KeyError, IndexError, TypeError):
                raise InputError(
                    f"The environment's {what} has no part {key!r}. Return all of {list(space.parts)}."
                ) from None
            if type(part) is ndarray and part.shape == shape:  # the usual part, without the cost of a call
                row[...] = part
            else:
                write(part)

    return write_parts


def _float_row(space: BaseSpace, batch: Any, index: int) -> tuple[Any, Any]:
    is_float = isinstance(space, Space) and space.np_dtype.kind == "f"
    return (batch[index, ...], batch.shape[1:]) if is_float else (None, None)

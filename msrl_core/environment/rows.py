"""Writes what one copy returned into its row of a batch, never by broadcasting."""

from collections.abc import Callable
from typing import Any

import numpy as np

from msrl_core.arrays import Array, as_array
from msrl_core.environment.space import BaseSpace, DictSpace, Space, TupleSpace
from msrl_core.errors import InputError

Writer = Callable[[Any], None]

_NUMBERS = (float, int, np.number, np.bool_)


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

    return write_array if shape else write_number


def conform(value: Any, shape: tuple[int, ...], what: str) -> Array:
    """Return `value` as an array of numbers with `shape`. A last axis of size one may be extra or missing."""
    try:
        array = as_array(value)
    except ValueError:  # ragged, such as Gymnasium's (observation, info)
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise InputError(f"The environment's {what} is {value!r:.200}. It must be numbers with shape {shape}.")
    if array.shape not in (shape, (*shape, 1)) and (*array.shape, 1) != shape:
        raise InputError(
            f"The environment's {what} has shape {array.shape}, but {shape} is needed. "
            "Make what the environment returns agree with the spaces that it declares."
        )
    return array.reshape(shape)


def _parts_writer(space: DictSpace | TupleSpace, batch: Any, index: int, what: str) -> Writer:
    writers = [(key, row_writer(part, batch[key], index, f"{what}[{key!r}]")) for key, part in space.parts.items()]

    def write_parts(value: Any) -> None:
        for key, write in writers:
            try:
                part = value[key]
            except (KeyError, IndexError, TypeError):
                raise InputError(
                    f"The environment's {what} has no part {key!r}. Return all of {list(space.parts)}."
                ) from None
            write(part)

    return write_parts

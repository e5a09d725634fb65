"""Checks the arrays that a Cell is bound to, and allocates those that receive its results."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array, Shape, zeros
from msrl_core.engine import Input, leaves

__all__ = ["TensorType", "make_outputs"]


class TensorType(NamedTuple):
    """The shape and dtype of a tensor."""

    shape: Shape
    dtype: np.dtype[Any]


class Outputs(tuple[Array, ...]):
    """The arrays that receive a Cell's results. `single` says that it returns one tensor, not a tuple."""

    single = False


def check_inputs(inputs: Sequence[Input]) -> None:
    """Refuse inputs whose memory an engine could not read in place."""
    for leaf in leaves(inputs):
        if not isinstance(leaf, np.ndarray):
            raise InputError(f"`bind` takes NumPy arrays, not a {type(leaf).__name__}. `compile` takes any value.")
        if not (leaf.flags.c_contiguous and leaf.flags.aligned and leaf.dtype.isnative):
            raise InputError(f"The input of shape {leaf.shape} is not C-contiguous. Bind a contiguous array.")


def make_outputs(returned: Any, into: Sequence[Array | None]) -> Outputs:
    """Return an array for each result of a Cell, from `into` where it has one.

    Args:
        returned: A `TensorType`, or a tuple of them, as the Cell returns its results.
        into: As in `Engine.bind`. An array there has the type and the size of its result, in any shape.
    """
    single = isinstance(returned, TensorType)
    types = (returned,) if single else returned
    if not isinstance(types, tuple) or not all(isinstance(item, TensorType) for item in types):
        raise InputError("A Cell must return a tensor or a flat tuple of tensors, to run on an engine.")
    if len(into) > len(types):
        raise InputError(f"`into` has {len(into)} arrays, but the Cell has {len(types)} outputs.")
    arrays = []
    for index, (shape, dtype) in enumerate(types):
        given = into[index] if index < len(into) else None
        if given is None:
            given = zeros(shape, dtype)
        elif given.dtype != dtype or given.size != np.prod(shape) or not given.flags.carray:
            raise InputError(
                f"Output {index} is {dtype} of shape {shape}, but `into` has {given.dtype} of shape {given.shape}. "
                "Give a writable, C-contiguous array of the same type and size."
            )
        arrays.append(given)
    outputs = Outputs(arrays)
    outputs.single = single
    return outputs

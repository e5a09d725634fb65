"""Writes what one copy returned into its row of a batch, in Python and in kernels."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from msrl_core.arrays import Array
from msrl_core.environment import BaseSpace, DictSpace, TupleSpace
from msrl_core.environment.rows import cast_exactly, conform
from msrl_envs_compiled.functions import Function

Wrap = Callable[[Function], Any]

_INLINE = {"forceinline": True}


def targets(space: BaseSpace, batch: Any) -> Any:
    """Return the arrays of `batch` as `[copies, numbers]`, in tuples that are nested as `space` is."""
    if isinstance(space, DictSpace | TupleSpace):
        return tuple(targets(part, batch[key]) for key, part in space.parts.items())
    return batch.reshape(len(batch), -1)


def writer(space: Any, what: str, wrap: Wrap) -> Any:
    """Return `write(targets, copy, value)` for the values of `space`. Errors call them `what`."""
    if isinstance(space, DictSpace | TupleSpace):
        return _parts_writer(list(space.parts.items()), what, wrap)
    shape, wrong = space.shape, f"The environment's {what} must have the shape {space.shape}, and fit {space.np_dtype}."

    def write(rows: Array, copy: int, value: Any) -> None:
        if _store(rows, copy, value, shape, what) != rows.shape[1]:
            raise ValueError(wrong)

    return wrap(write)


def _parts_writer(parts: Sequence[tuple[Any, BaseSpace]], what: str, wrap: Wrap) -> Any:
    """Numba cannot loop over functions, and a recursion takes it quadratic time, so each call is written out."""
    scope: dict[str, Any] = {"__name__": __name__}
    lines = ["def write(arrays, copy, value):", "pass"]
    for i, (key, part) in enumerate(parts):
        scope |= {f"key{i}": key, f"write{i}": writer(part, f"{what}[{key!r}]", wrap)}
        lines.append(f"write{i}(arrays[{i}], copy, value[key{i}])")
    exec("\n    ".join(lines), scope)  # noqa: S102 (the text holds nothing but those names)
    return wrap(scope["write"])


def _store(rows: Array, copy: int, value: Any, shape: tuple[int, ...], what: str) -> int:
    """Write a row, and return how many numbers `value` has. In a kernel, one that does not fit makes that too many."""
    numbers = conform(value, shape, what).ravel()
    rows[copy] = numbers if rows.dtype.kind == "f" else cast_exactly(numbers, rows.dtype, what)
    return len(numbers)


@overload(_store, jit_options=_INLINE, strict=False)
def _compiled_store(rows: Any, copy: Any, value: Any, shape: Any, what: Any) -> Any:
    return lambda rows, copy, value, shape, what: _fill(rows, copy, 0, value)


def _fill(rows: Array, copy: int, at: int, value: Any) -> int:
    """In a kernel, write the numbers in `value` from column `at` on, and return the column after them."""
    raise NotImplementedError


@overload(_fill, jit_options=_INLINE, strict=False)
def _compiled_fill(rows: Any, copy: Any, at: Any, value: Any) -> Any:
    whole = not isinstance(rows.dtype, types.Float)

    def number(rows: Array, copy: int, at: int, value: Any) -> int:
        if at < rows.shape[1]:
            rows[copy, at] = value
            if whole and rows[copy, at] != value:
                return rows.shape[1] + 1
        return at + 1

    def array(rows: Array, copy: int, at: int, value: Any) -> int:
        for index in np.ndindex(value.shape):
            at = _fill(rows, copy, at, value[index])
        return at

    def members(rows: Array, copy: int, at: int, value: Any) -> int:
        for member in value:
            at = _fill(rows, copy, at, member)
        return at

    def mixed(rows: Array, copy: int, at: int, value: Any) -> int:
        return _fill(rows, copy, _fill(rows, copy, at, value[0]), value[1:])

    kinds = {types.Number: number, types.Boolean: number, types.Array: array, types.List: members}
    kinds |= {types.UniTuple: members, types.Tuple: mixed}
    return next((fill for kind, fill in kinds.items() if isinstance(value, kind)), None)

"""Tables that are already in memory: a DataFrame, or a dict of arrays."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timezone
from typing import Any

import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array, as_array
from msrl_data.table import CHUNK_VALUES, Table, describe_cell
from msrl_evaluation.inputs import named_leaves

_TRUTH_VALUES = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_FIRST_ROWS = 10_000


class MemoryTable(Table):
    """The columns of a DataFrame or a dict. One may hold an array in each row, and a dict's may be dicts or tuples."""

    def __init__(self, source: Any) -> None:
        self.name = "the arrays" if isinstance(source, Mapping) else "the DataFrame"
        keys = list(source if isinstance(source, Mapping) else source.columns)
        if len(set(keys)) < len(keys):
            raise InputError(f"The DataFrame has two columns named {max(keys, key=keys.count)!r}. Rename one.")
        self._columns = {
            name: _column(name, values) for key in keys for name, values in named_leaves(source[key], str(key).strip())
        }
        self.shapes = {name: array.shape[1:] for name, array in self._columns.items() if array.ndim}

    def chunks(self, numbers: Sequence[str], episode: str | None, step: str | None) -> Iterator[list[Any]]:
        lengths = {name: len(self._columns[name]) for name in (*numbers, episode, step) if name}
        if len(set(lengths.values())) > 1:
            raise InputError(f"The arrays differ in length: {lengths}. Give each one row for each step.")
        columns = [
            *(_numbers(self._columns[name]) for name in numbers),
            episode and _labels(self._columns[episode].reshape(-1)),
            step and _times(self._columns[step].reshape(-1), self.time_format),
        ]
        size = max(CHUNK_VALUES // sum(math.prod(self.shapes[name]) for name in lengths), 1)
        for start in range(0, max(lengths.values()), size):
            yield [None if column is None else column[start : start + size] for column in columns]

    def first_times(self, column: str) -> Array:
        return _times(self._columns[column][:_FIRST_ROWS], self.time_format)

    def locate(self, row: int, column: str | None) -> str:
        held = self._columns.get(column or "")
        if column and held is None:  # one value of an array
            name = max((name for name in self._columns if column.startswith(f"{name}[")), key=len)
            indices = map(int, column[len(name) + 1 : -1].split("]["))
            cell = row, *indices
            return describe_cell(f"row {row}", column, self._columns[name][cell])
        return describe_cell(f"row {row}", column, None if held is None else held[row])


def _column(name: str, values: Any) -> Array:
    try:
        array = as_array(values)
    except ValueError:
        raise InputError(f"The rows of {name!r} differ in shape. Give each the same number of values.") from None
    if array.dtype == object and array.ndim == 1 and len(array) and isinstance(array[0], list | tuple | np.ndarray):
        shape = np.shape(array[0])
        return np.array([row if np.shape(row) == shape else np.full(shape, np.nan) for row in array])
    return array


def _numbers(array: Array) -> Array:
    return array if array.dtype.kind in "biuf" else np.vectorize(_number, otypes=[float])(array.astype(str))


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return _TRUTH_VALUES.get(text.strip().lower(), np.nan)


def _labels(array: Array) -> Array:
    if array.dtype.kind in "biufM":
        return np.where(array != array, np.nan, np.unique(array, return_inverse=True)[1])
    codes = dict.fromkeys(("", "nan", "None", "<NA>", "NaT"), np.nan)
    names = map(str.strip, map(str, array if array.dtype == object else array.astype(str, copy=False)))
    return np.fromiter((codes.setdefault(name, len(codes)) for name in names), float, len(array))


def _times(array: Array, time_format: str | None) -> Array:
    if array.dtype.kind in "mM":
        return np.asarray((array - array[:1]) / np.timedelta64(1, "s"))
    if array.dtype.kind in "biuf":
        return array.astype(float)
    if len(array) and isinstance(array[0], str) and not time_format and np.isnan(_number(array[0])):
        with contextlib.suppress(TypeError, ValueError):  # if all are ISO times, NumPy reads them at once
            return np.asarray((array.astype("datetime64") - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    return np.array([_time(cell, time_format) for cell in array])


def _time(value: Any, time_format: str | None) -> float:
    try:
        if isinstance(value, str) and time_format:
            moment = datetime.strptime(value.strip(), time_format)
            return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
        if isinstance(value, str) and np.isnan(_number(value)):
            return float((np.datetime64(value) - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
        return float(value.timestamp() if hasattr(value, "timestamp") else value)
    except (TypeError, ValueError):
        return np.nan

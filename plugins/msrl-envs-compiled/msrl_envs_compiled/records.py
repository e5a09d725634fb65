"""The variables of a copy, and the settings, as NumPy records."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_envs_compiled.functions import rounding, whole_array


def variable_records(variables: Mapping[str, Any], number: int) -> Array:
    """Return `number` records of zeros. A variable is declared by its type, or by its type and shape."""
    fields: list[Any] = []
    for name, declared in variables.items():
        try:
            dtype = np.dtype(declared if isinstance(declared, type | tuple | np.dtype) else object)
        except (TypeError, ValueError):
            dtype = np.dtype(object)
        if dtype.base.kind not in "biuf":
            raise InputError(
                f"variables[{name!r}] is {declared!r:.80}. Give int, float or bool, or for an array a type and a "
                "shape, such as (float, 3). First values belong in `reset`."
            )
        fields.append((name, dtype))
    return np.zeros(number, np.dtype(fields or [("_", bool)], align=True))


def settings_record(values: Mapping[str, Any]) -> Array:
    """Return one record of those `values` that are numbers or arrays of them."""
    arrays = {name: np.asarray(value) for name, value in values.items()}
    arrays = {name: array for name, array in arrays.items() if array.dtype.kind in "biuf"}
    record = np.zeros(1, np.dtype([(name, array.dtype, array.shape) for name, array in arrays.items()], align=True))
    for name, array in arrays.items():
        record[name][0] = array
    return record


class PythonRecords:
    """An array of records whose fields are attributes, as they are in a kernel. NumPy's own would hide `size`."""

    def __init__(self, array: Array) -> None:
        self._array = array

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, index: int) -> "_Record":
        return _Record(self._array[index])

    def __setitem__(self, index: int, record: "_Record") -> None:
        self._array[index] = record._row


class _Record:
    _row: Any

    def __init__(self, row: Any) -> None:
        vars(self)["_row"] = row

    def __getattr__(self, name: str) -> Any:
        if name not in (names := self._row.dtype.names):
            raise AttributeError(
                f"There is no `{name}`, only {', '.join(names)}. A variable is declared in `variables`, and a setting "
                "must be a number or an array."
            )
        return self._row[name]

    def __getitem__(self, key: Any) -> Any:
        return self._row[key]

    def __setattr__(self, name: str, value: Any) -> None:
        held = getattr(self, name)
        if not self._row.flags.writeable:
            raise AttributeError(f"All copies share the setting `{name}`. To change it, declare it in `variables`.")
        if isinstance(held, np.ndarray) and not (isinstance(value, np.ndarray) and np.may_share_memory(held, value)):
            raise TypeError(whole_array(name))
        if isinstance(value, float | np.floating) and held.dtype.kind != "f":
            raise TypeError(rounding(name))
        self._row[name] = value


class FinalInfos(Sequence[Any]):
    """A batch's `info`, read when it is asked for: some of the variables of each copy whose episode has just ended."""

    def __init__(self, ended: Array, done: Array, names: Sequence[str]) -> None:
        self._ended, self._done, self._names = ended, done, names

    def __len__(self) -> int:
        return len(self._done)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, copy: Any) -> Any:
        return {name: self._ended[name][copy].tolist() for name in self._names} if self._done[copy] else {}

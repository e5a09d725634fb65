"""Reads Gymnasium's dict of arrays as a dict for each copy."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from msrl_core.arrays import Array

_FINAL = ("final_obs", "final_info")


class Infos(Sequence[Any]):
    """A batch's `info`. A copy's dict is made when it is asked for, which most steps never do."""

    def __init__(self, number: int) -> None:
        self.given: Mapping[str, Any] = {}
        self.ended: Array = np.zeros(number, np.bool_)
        """The copies that were reset within the step, so that the step's own info is in `final_info`."""

    def __len__(self) -> int:
        return len(self.ended)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, copy: Any) -> Any:
        return _row(self.given.get("final_info", self.given) if self.ended[copy] else self.given, copy, len(self))

    def column(self, key: str) -> list[Any]:
        """Return each copy's value of `key`, or None where it has none."""
        if not self.ended.any() and key in self.given and f"_{key}" not in self.given:
            return list(self.given[key])
        return [info.get(key) for info in self]


def _row(infos: Mapping[str, Any], copy: int, number: int) -> dict[str, Any]:
    """A key `_name` says which copies have `name`. A value that is not one for each copy belongs to all."""
    row = {}
    for key, values in infos.items():
        is_flags = isinstance(key, str) and key[:1] == "_" and key[1:] in infos
        if is_flags or key in _FINAL or (f"_{key}" in infos and not infos[f"_{key}"][copy]):
            continue
        if isinstance(values, Mapping):
            row[key] = _row(values, copy, number)
        else:
            by_copy = isinstance(values, list | tuple) or getattr(values, "ndim", 0) > 0
            row[key] = values[copy] if by_copy and len(values) == number else values
    return row

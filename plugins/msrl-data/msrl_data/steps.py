"""What a reader returns: steps as they were logged, before any check."""

from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np
import numpy.typing as npt

from msrl_core.arrays import Array, Shape
from msrl_core.environment import BaseSpace, DictSpace, Spaces, TupleSpace
from msrl_core.system.memory import require_memory

_BYTES_BETWEEN_CHECKS = 2**28


@attrs.define(eq=False, kw_only=True)
class Steps:
    """Logged steps, laid out as in `Dataset`. A value that is missing or is no number is NaN.

    The arrays are handed over: the data set keeps them, and may change them.

    Attributes:
        observation: An array, or dicts and tuples of arrays. So is `action`.
        terminated: `[N]` booleans.
        final_rows: Left out, no final observation is known.
        spaces: Those that the file declares.
        columns: The name of each value of a leaf in the file, by the leaf's name as `named_leaves` gives it.
        locate: Says where a row is in the file, and given a column's name, what it holds there.
        faults: The rows that the reader found faulty, by what is wrong and the column in which it is.
        gaps: The rows that do not follow from the one before them in their episode.
        notes: What is worth knowing about how the file was read.
    """

    observation: Any
    action: Any
    reward: Array | None = None
    terminated: Array
    mask: Array | None = None
    starts: Array
    final_rows: Array | None = None
    spaces: Spaces | None = None
    columns: Mapping[str, list[str]] = attrs.Factory(dict)
    locate: Callable[[int, str | None], str] | None = None
    faults: dict[tuple[str, str | None], Array] = attrs.Factory(dict)
    gaps: Array = attrs.Factory(lambda: np.zeros(0, np.int64))
    notes: list[str] = attrs.Factory(list)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """Return dicts and tuples like `tree`, with `function` applied to each leaf."""
    if isinstance(tree, Mapping):
        return {key: map_leaves(function, part) for key, part in tree.items()}
    return tuple(map_leaves(function, part) for part in tree) if isinstance(tree, tuple) else function(tree)


def as_space(tree: Any) -> BaseSpace:
    """Return dicts and tuples of spaces as one space."""
    if isinstance(tree, Mapping):
        return DictSpace({key: as_space(part) for key, part in tree.items()})
    return TupleSpace(map(as_space, tree)) if isinstance(tree, tuple) else tree


def value_names(name: str, shape: Shape) -> list[str]:
    """Return a name for each value of an array, such as `observation[2]`."""
    return [name + "".join(f"[{index}]" for index in indices) for indices in np.ndindex(shape)]


class GrowingArray:
    """An array that is appended to in place, so that reading a file never holds its values twice."""

    def __init__(self, shape: Shape, dtype: npt.DTypeLike) -> None:
        self.array = np.empty((0, *shape), dtype)

    def append(self, rows: Array) -> None:
        """Add `rows` at the end. No view of `array` may be held across this call, which can move it."""
        start, size = len(self.array), self.array.nbytes
        if (size + rows.size * self.array.itemsize) // _BYTES_BETWEEN_CHECKS > size // _BYTES_BETWEEN_CHECKS:
            require_memory(size + _BYTES_BETWEEN_CHECKS, "The data set", "Use fewer episodes or columns.")
        self.array.resize((start + len(rows), *self.array.shape[1:]), refcheck=False)
        self.array[start:] = rows.reshape(len(rows), *self.array.shape[1:])

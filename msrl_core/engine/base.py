"""What an engine is: a way to run a Cell on arrays."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msrl_core.arrays import Array

Input = Array | tuple[Array, ...] | None
"""One argument of a Cell: an array, the leaves of an observation, or None for something absent."""


class Bound(NamedTuple):
    """A Cell attached to its inputs: `run()` reads what they hold now and overwrites `outputs`."""

    run: Callable[[], Any]
    outputs: tuple[Array, ...]


class Engine:
    """Runs Cells. Engines differ in speed only: they agree within rounding, and none knows an algorithm."""

    name: str

    def bind(self, cell: Any, *inputs: Input, into: Sequence[Array | None] = ()) -> Bound:
        """Attach `cell` to `inputs`, which are C-contiguous and are never written. Nothing runs yet.

        The Cell returns a tensor or a flat tuple of them. Its outputs go to the arrays in `into`, in order,
        where those are given and not None. Such an array may also be an input: it is written last.
        """
        raise NotImplementedError

    def compile(self, cell: Any) -> Callable[..., Any]:
        """Return `cell` as a function from arrays, Tensors or numbers to new arrays.

        Each new combination of input shapes is bound on first use.
        """
        raise NotImplementedError

"""Runs a bound Cell over the steps of sequences, on an engine that can do so without copying or recomputing."""

from collections.abc import Callable, Sequence
from typing import Any

from msrl_core.arrays import Array
from msrl_core.engine import Input, leaves
from msrl_engine_mindspore.binding import Binding, Passes

__all__ = ["Loop", "Passes"]


class Loop:
    """Runs a bound call over the time steps of sequences, in a forward and a backward pass.

    `run` is what `Engine.bind` returned. It is applied to these arrays instead of those it was bound to.

    The forward pass computes the Cell's first output for each step. The backward pass computes its other outputs, from
    what the forward pass kept. Parameters must not change from the start of one to the end of the other.

    Args:
        inputs: As they were bound, with a leading axis of steps. Its stride is 0 in an array that all steps share.
        into: The same for each output. Step t's output may be step t + 1's input.
    """

    def __init__(self, run: Callable[[], Any], inputs: Sequence[Input], into: Sequence[Array]) -> None:
        self._binding, self._inputs, self._into = getattr(run, "__self__", None), leaves(inputs), into
        self._call: Any = None
        self._passes: Passes | None = None

    def forward(self) -> bool:
        """Run the forward pass over all steps. If the engine does not support it, do nothing and return False."""
        if isinstance(self._binding, Binding) and (call := self._binding.current_call()) is not self._call:
            self._call, self._passes = call, self._binding.as_loop(self._inputs, self._into)
        if self._passes:
            self._passes.forward(range(len(self._into[0])))
        return bool(self._passes)

    def backward(self, steps: range) -> bool:
        """Run the backward pass over `steps`. If `forward` returned False, do nothing and return False."""
        if self._passes:
            self._passes.backward(steps)
        return bool(self._passes)

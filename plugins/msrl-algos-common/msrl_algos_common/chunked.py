"""Runs a Cell on any number of rows, through one binding of a fixed batch size."""

from collections.abc import Sequence

from mindspore import nn

from msrl_core.arrays import Array, zeros
from msrl_core.engine import Engine, Input, layout, leaves, regroup

__all__ = ["Chunked"]


class Chunked:
    """Runs a Cell on any number of rows that are shaped like `stored`, in chunks of `rows` rows."""

    def __init__(self, engine: Engine, cell: nn.Cell, rows: int, *stored: Input) -> None:
        self.stored = leaves(stored)
        self._chunks = [zeros((rows, *array.shape[1:]), array.dtype) for array in self.stored]
        (self._run, self._outputs), self._rows = engine.bind(cell, *regroup(layout(stored), self._chunks)), rows
        self.output_count = len(self._outputs)

    def run(self, sources: Sequence[Array], targets: Sequence[Array], count: int) -> None:
        """Inputs for which there is no source keep what they held, and outputs without a target are dropped."""
        for start in range(0, count, self._rows):
            stop = min(start + self._rows, count)
            for chunk, source in zip(self._chunks, sources, strict=False):
                chunk[: stop - start] = source[start:stop]
            self._run()
            for target, output in zip(targets, self._outputs, strict=False):
                target[start:stop] = output[: stop - start]

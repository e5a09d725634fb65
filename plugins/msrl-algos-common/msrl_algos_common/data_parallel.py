"""Splits the rows of an update among several learners, which all hold the same weights and the same batch."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from mindspore import Parameter, nn

from msrl_algos_common.updates import Descent, Gradient
from msrl_core.arrays import Array, even_shares, zeros
from msrl_core.engine import Bound, Engine, Input, layout, leaves, regroup
from msrl_core.notices import log
from msrl_engine_mindspore.modes import depends_on_mode
from msrl_engine_mindspore.parameters import read_all, write_all
from msrl_state import walk

__all__ = ["Peers"]

_ALIGNMENT = 16  # floats in a cache line
_TOLERANCE = 2e-3


class Peers(Protocol):
    """The data-parallel learners of a run. Each must make the same calls, in the same order."""

    count: int
    index: int

    def add_up(self, total: Array, write_part: Callable[[int], None]) -> None:
        """All-reduce: set `total` to the sum of what `write_part(index)` writes there for each learner.

        Each learner writes its own part. One that is on its own writes them all.
        """


def split_rows(rows: int, count: int, group: int = 1) -> list[slice]:
    """Return each of `count` learners' rows. Groups of `group` neighbouring rows stay together."""
    return [slice(share.start * group, share.stop * group) for share in even_shares(rows // group, count)]


class SplitUpdate:
    """A data-parallel `Update`: each learner computes the gradient of its rows, and all apply the weighted mean.

    That is the gradient of the whole batch if the loss is a mean over rows, which the first update checks. If it is
    not, every learner differentiates all the rows. Layers such as BatchNorm see one share, and the statistics that they
    keep are averaged too.

    Attributes:
        outputs: The loss's results. One with a row for each of the batch's is joined, and the others are averaged.
    """

    walked_attributes = ("_gradient", "_descent")  # the rest is scratch memory

    def __init__(
        self,
        engine: Engine,
        peers: Peers,
        loss: nn.Cell,
        descent: Descent,
        rate: Array,
        inputs: Sequence[Input],
        into: Sequence[Array | None] = (),
        group: int = 1,
    ) -> None:
        self._engine, self._peers, self._descent, self._rate, self._inputs = engine, peers, descent, rate, inputs
        self._loss, self._gradient, self._count = loss, Gradient(loss, descent.weights), len(descent.weights)
        self._whole = engine.bind(self._gradient, *inputs, into=[*[None] * self._count, *into])
        self.outputs = self._whole.outputs[self._count :]
        self._rows = len(leaves(inputs)[0])
        self._shares = split_rows(self._rows, peers.count, 1 if self._rows % group else group)
        self._bound: dict[int, tuple[list[Array], Bound]] = {}
        self._descend: Callable[[], Any] | None = None

    def run(self) -> None:
        """Run the update on the current contents of the input arrays."""
        descend = self._descend or self._prepare()
        self._peers.add_up(self._total, self._write_part)
        for output, summed in zip(self.outputs, self._results, strict=True):
            output[...] = summed
        write_all(self._statistics, self._means)
        descend()

    def _prepare(self) -> Callable[[], Any]:
        """Lay out the message, and find whether the rows can be split."""
        written = self._statistics = self._try_whole()
        shapes = [array.shape for array in (self._rate, *self._whole.outputs, *written)]
        self._total, (self._first_rate, *parts) = _side_by_side(shapes)
        self._gradients, results = parts[: self._count], parts[self._count :]
        self._results, self._means = results[: len(self.outputs)], results[len(self.outputs) :]
        few = any(share.stop == share.start for share in self._shares)
        self._splits = not few and all(leaf.size == 1 or len(leaf) == self._rows for leaf in leaves(self._inputs))
        if self._splits and not (depends_on_mode(walk.cells(self._loss).values()) or self._engine.save_state()):
            self._splits = not written and self._shares_add_up()
        if not self._splits and not self._peers.index:
            log.warning(
                "The batch of %s cannot be split: %s. Every learner computes all of it, which is no faster than one.",
                type(self._loss).__name__,
                "it has too few rows" if few else "the loss is not a mean over independent rows",
            )
        self._descend = self._engine.bind(self._descent, self._first_rate, tuple(self._gradients)).run
        return self._descend

    def _try_whole(self) -> list[Parameter]:
        """Differentiate the whole batch, and return the Parameters that this wrote, having undone that."""
        untrained = [each for each in self._loss.get_parameters() if not each.requires_grad]
        kept, generators = read_all(untrained), self._engine.save_state()
        self._whole.run()
        self._engine.restore_state(generators)
        states = zip(untrained, kept, read_all(untrained), strict=True)
        written = [each for each, old, new in states if old.dtype == np.float32 and old.tobytes() != new.tobytes()]
        write_all(untrained, kept)
        return written

    def _shares_add_up(self) -> bool:
        whole = np.concatenate([gradient.ravel() for gradient in self._whole.outputs[: self._count]])
        error = whole.copy()
        for index in range(self._peers.count):
            self._write_part(index)
            error -= np.concatenate([gradient.ravel() for gradient in self._gradients])
        return bool(np.linalg.norm(error) <= _TOLERANCE * np.linalg.norm(whole) + 1e-7)

    def _write_part(self, index: int) -> None:
        share = self._shares[index]
        outputs, weight = self._differentiate(share), (share.stop - share.start) / self._rows
        for mean, value in zip(self._means, read_all(self._statistics), strict=True):
            mean[...] = value
        for summed, output in zip(self._results, outputs, strict=True):
            if summed.shape[:1] != (self._rows,):
                summed[...] = output
        self._total *= np.float32(weight)
        for summed, output in zip(self._results, outputs, strict=True):
            if summed.shape[:1] == (self._rows,):
                summed[...] = 0
                summed[share] = output if self._splits else output[share]
        self._first_rate[...] = 0 if index else self._rate  # which a callback may have changed there alone

    def _differentiate(self, share: slice) -> Sequence[Array]:
        """Fill in `_gradients`, and return the loss's results."""
        if not self._splits:
            self._whole.run()
            for gradient, whole in zip(self._gradients, self._whole.outputs, strict=False):
                gradient[...] = whole
            return self.outputs
        given, size = leaves(self._inputs), share.stop - share.start
        if size not in self._bound:
            own = [leaf if leaf.size == 1 else zeros((size, *leaf.shape[1:]), leaf.dtype) for leaf in given]
            inputs = regroup(layout(self._inputs), own)
            self._bound[size] = own, self._engine.bind(self._gradient, *inputs, into=self._gradients)
        own, (run, outputs) = self._bound[size]
        for rows, leaf in zip(own, given, strict=True):
            if rows is not leaf:
                rows[...] = leaf[share]
        run()
        return outputs[self._count :]


def _side_by_side(shapes: Sequence[tuple[int, ...]]) -> tuple[Array, list[Array]]:
    """Return one flat array, and aligned views of it that have these shapes."""
    sizes = [int(np.prod(shape)) for shape in shapes]
    *starts, end = itertools.accumulate((size + -size % _ALIGNMENT for size in sizes), initial=0)
    flat = zeros(end)
    return flat, [flat[at : at + size].reshape(shape) for at, size, shape in zip(starts, sizes, shapes, strict=True)]

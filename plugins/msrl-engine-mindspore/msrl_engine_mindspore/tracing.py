"""The function that MindSpore's compiler is given for a Cell, built so that the compiler keeps the Cell's writes.

When the last effect in a function is a read of a Parameter whose result is not used, the compiler can discard the
chain that orders effects, and with it an optimiser's whole step, without a word. So the function ends with a write to
a Parameter of its own, the anchor, which holds the chain in place.
"""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import ops

from msrl_core.engine import Input, layout, leaves, regroup
from msrl_engine_mindspore.parameters import owner

_assign = ops.Assign()


def entry_point(cell: Any, inputs: Sequence[Input]) -> tuple[Callable[..., Any], Any]:
    """Return `cell` as a function of the leaves of `inputs`, and its anchor.

    The function is new each time, since a Cell's own graph is cached and ignores later changes to the Cell.
    """
    slots = layout(inputs)
    anchor = ms.Parameter(ms.Tensor(np.zeros(1, np.float32)), name="anchor", requires_grad=False)
    one = ms.Tensor(np.ones(1, np.float32))

    def call(*flat: Any) -> Any:
        result = cell(*regroup(slots, flat))
        _assign(anchor, one)
        return result

    def call_plainly(*flat: Any) -> Any:  # compiles sooner
        result = cell(*flat)
        _assign(anchor, one)
        return result

    return call_plainly if slots == tuple(range(len(slots))) else call, anchor


def describe(cell: Any) -> str:
    """Return the name of a Cell or of its method, for a message."""
    name = type(owner(cell)).__name__
    return name if cell is owner(cell) else f"{name}.{cell.__name__}"


def signature(cell: Any, inputs: Sequence[Input]) -> str:
    """Return a name for one binding of a Cell, which is the same in every process."""
    shapes = layout(inputs), [leaf.shape for leaf in leaves(inputs)]
    return f"{describe(cell)}-{zlib.crc32(repr(shapes).encode()):08x}"

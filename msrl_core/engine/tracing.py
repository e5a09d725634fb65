"""The function that MindSpore's compiler is given for a Cell, with a witness against dropped writes.

When a Parameter that is never written is read after the last write, and the result is not used, the compiler can cut
the chain that orders side effects back to its start, and every write before that read vanishes without a word. So the
first thing in the chain is a write of our own: if that is lost, the Cell's writes were too.
"""

from collections.abc import Callable, Sequence
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import ops

from msrl_core.engine.base import Input, layout, regroup
from msrl_core.engine.parameters import owner
from msrl_core.errors import InputError

_assign = ops.Assign()


def entry_point(cell: Any, inputs: Sequence[Input]) -> tuple[Callable[..., Any], Any]:
    """Return `cell` as a function of the leaves of `inputs`, and the Parameter that it sets from 0 to 1.

    The function is new each time, since a Cell's own graph is cached and ignores later changes to the Cell.
    """
    slots = layout(inputs)
    witness = ms.Parameter(ms.Tensor(np.zeros(1, np.float32)), name="witness", requires_grad=False)
    one = ms.Tensor(np.ones(1, np.float32))

    def call(*flat: Any) -> Any:
        _assign(witness, one)
        return cell(*regroup(slots, flat))

    def call_plainly(*flat: Any) -> Any:  # compiles sooner
        _assign(witness, one)
        return cell(*flat)

    return call_plainly if slots == tuple(range(len(slots))) else call, witness


def describe(cell: Any) -> str:
    """Return the name of a Cell or of its method, for a message."""
    name = type(owner(cell)).__name__
    return name if cell is owner(cell) else f"{name}.{cell.__name__}"


def miscompiled(cell: Any, fault: str) -> InputError:
    """Return the error for a Cell whose writes the compiler does not keep as they are written."""
    return InputError(
        f"MindSpore's compiler {fault} in {describe(cell)}. Compute everything first, then write each Parameter "
        "once, then return, and remove reads of Parameters whose results are not used. Or set engine=eager."
    )

"""Joins tasks into one table of instructions, and binds the kernel that runs it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from msrl_core.arrays import Array
from msrl_core.kernels import Call, bind
from msrl_engine_cpu.kernels import control
from msrl_engine_cpu.kernels.linking import address, compiled
from msrl_engine_cpu.tasks import Tasks
from msrl_engine_cpu.threads import pool

# In cycles. Waking a worker, and passing data between cores, costs more than a smaller tape or stage would gain.
_SHARED_TAPE, _SHARED_STAGE, _PIECE = 500_000, 8_000, 2_000


def assemble(stages: Sequence[Tasks], keep: Any = None) -> Call:
    """Return the call that runs `stages` in order. It keeps alive `keep`, the owner of the memory that they name."""
    large = sum(stage.cycles for stage in stages) >= _SHARED_TAPE
    parts = [np.zeros(1, np.int64)]
    for instructions, cycles in stages:
        if large and cycles >= _SHARED_STAGE and len(instructions) > 1 and (workers := pool()) is not None:
            parts.append(_share(workers, instructions, cycles))
        parts.append(instructions.ravel())
    words = np.concatenate(parts)
    words[0] = words[1:].nbytes
    run = bind(compiled(control.run), words.ctypes.data)
    vars(run)["keep"] = (words, keep)
    return run


def _share(workers: Array, instructions: Array, cycles: float) -> Array:
    """Return the instruction that hands out `instructions`, which must follow it, and then skips them."""
    count = len(instructions)
    pieces = min(count, int(cycles / _PIECE))
    size = 8 * (pieces + 3)  # of its arguments
    bounds = size + np.arange(pieces + 1) * count // pieces * instructions[0].nbytes
    return np.array([address(control.share), 16 + size + instructions.nbytes, workers.ctypes.data, pieces, *bounds])

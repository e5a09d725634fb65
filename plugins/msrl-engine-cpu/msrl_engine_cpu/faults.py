"""Reports a fault from inside a tape, with no Python on the path of a run that has none.

An offset that cannot be used is negative. `SKIPPED` is left out in silence. Any other holds the bad index and the size
of its axis: the kernel that meets it stores it in `FAULT`, the tape stops before its next instruction, and raises.
A check that finds a value which is not finite stores `NOT_FINITE` there.
"""

import numpy as np

from msrl_core import MsrlError
from msrl_core.arrays import zeros

SKIPPED, NOT_FINITE = -1, 1

FAULT = zeros(8, np.int64)
"""Word 0 is 0, or what stopped the last run. All tapes share it, as a run holds Python's global lock."""


class OutOfRangeError(MsrlError, IndexError):
    """An index is out of range. A tape raises it with no message, and it then takes the facts from `FAULT`."""

    def __init__(self, message: str = "") -> None:
        if not message:
            word = int(FAULT[0])
            size, index = word >> 32 & 2**31 - 1, (word + 2**31) % 2**32 - 2**31
            beyond = " or beyond" if index in (-(2**31), 2**31 - 1) else ""
            message = (
                f"The index {index}{beyond} is out of range for an axis of size {size}. Check the tensors that the "
                "Cell indexes with, gathers by, scatters by or gives to an Embedding."
            )
        super().__init__(message)

"""A sum tree with 16 children to a node, so that each level of a search reads one cache line.

A parent is always recomputed from its children, so rounding errors do not build up. A batch moves through the tree
level by level, which lets its cache misses overlap.
"""

import itertools

import numpy as np

from msrl_core.arrays import Array, zeros
from msrl_core.kernels import helper, kernel, uniform
from msrl_core.kernels.rows import prefetch

FAN = 16
_SMALLEST_MASS, _GREATEST_MASS = 1e-7, 1e30


class Tree:
    """The arrays of a tree over `capacity` slots. Level 0 holds each slot's mass, which is 0 if it is empty.

    Attributes:
        starts: Where each level begins in `sums`. The last level is the root alone.
        greatest: The greatest mass there has been, which new elements get.
    """

    def __init__(self, capacity: int) -> None:
        sizes = [-(-capacity // FAN) * FAN]
        while sizes[-1] > FAN:
            sizes.append(-(-sizes[-1] // FAN**2) * FAN)
        self.starts = np.array([0, *itertools.accumulate(sizes)], np.int64)
        self.sums = zeros(self.starts[-1] + 1)
        self.greatest = np.ones(1, np.float32)
        self.arrays = (self.sums, self.starts)


@helper
def _refresh(sums: Array, starts: Array, slots: Array) -> None:
    for level in range(len(starts) - 1):
        for slot in slots:
            parent = slot >> (4 * level + 4)
            first, total = np.uint64(starts[level] + parent * FAN), np.float32(0)
            for child in range(np.uint64(FAN)):
                total += sums[first + child]
            sums[starts[level + 1] + parent] = total


@kernel(fastmath={"reassoc", "nsz"})
def add_newest(sums: Array, starts: Array, greatest: Array, cursor: Array, capacity: int, slots: Array) -> None:
    """Give the greatest mass to the `len(slots)` elements before the cursor."""
    for back in range(len(slots)):
        slots[back] = (cursor[0] - 1 - back) % capacity
        sums[slots[back]] = greatest[0]
    _refresh(sums, starts, slots)


@kernel(fastmath={"reassoc", "nsz"})
def set_priorities(sums: Array, starts: Array, greatest: Array, alpha: float, slots: Array, priorities: Array) -> bool:
    """Give each slot the mass `priority ** alpha`. If any priority is not finite, change nothing and return False."""
    for priority in priorities:
        if not abs(priority) < np.inf:
            return False
    for row in range(len(slots)):
        mass = max(priorities[row], np.float32(0)) ** np.float32(alpha)
        sums[slots[row]] = min(max(mass, _SMALLEST_MASS), _GREATEST_MASS)
        greatest[0] = max(greatest[0], sums[slots[row]])
    _refresh(sums, starts, slots)
    return True


@kernel
def draw(sums: Array, starts: Array, beta: Array, random: Array, slots: Array, weights: Array, passed: Array) -> None:
    """Draw one slot from each of `len(slots)` equal parts of the total mass, with its importance weight.

    `passed` is scratch space for a node's running sums, `FAN + 1` zeros.
    """
    root, remaining = starts[-1], weights
    part = sums[root] / len(slots)
    for row in range(len(slots)):
        slots[row], remaining[row] = 0, (row + uniform(random, 0)) * part
    for level in range(len(starts) - 2, -1, -1):
        for row in range(len(slots)):
            first, mark = np.uint64(starts[level] + slots[row] * FAN), remaining[row]
            chosen, total = 0, np.float32(0)
            for child in range(FAN):  # counting has no branch to mispredict, and skips empty children
                total += sums[first + np.uint64(child)]
                passed[child + 1] = total
                chosen += total <= mark
            while chosen == FAN or (chosen and not sums[first + np.uint64(chosen)]):
                chosen -= 1  # rounding took the draw past the last child with mass
            slots[row], remaining[row] = slots[row] * FAN + chosen, mark - passed[chosen]
            if level:
                prefetch(np.int64(sums.ctypes.data) + 4 * (starts[level - 1] + slots[row] * FAN))
    least = np.float32(_GREATEST_MASS)
    for slot in slots:
        least = min(least, sums[slot])
    for row in range(len(slots)):
        weights[row] = (least / sums[slots[row]]) ** beta[0]

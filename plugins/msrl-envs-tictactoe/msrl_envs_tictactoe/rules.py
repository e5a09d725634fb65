"""The rules of both games, on bitboards.

A position is three int64s: each player's stones, then the player to move or `GAME_OVER`. Bits run up each column in
turn. A spare bit tops every column, so that no line wraps into the next.
"""

import functools
import itertools

import numpy as np

from msrl_core.arrays import Array
from msrl_core.environment import GAME_OVER
from msrl_core.kernels import helper, kernel

TURN = 2
"""Where a position holds the player to move."""

Rules = tuple[Array, int, int]
"""For each action the bits of which it fills the lowest free one; the bits in a column; the length of a line."""


class Board:
    """A grid on which `line` stones in a row win. If it is `upright`, a move names a column and the stone falls.

    Attributes:
        bits: The bit of each cell, `[rows, columns]`, with row 0 at the top.
    """

    def __init__(self, rows: int, columns: int, line: int, upright: bool) -> None:
        self.bits = 1 << (np.arange(rows)[::-1, None] + (rows + 1) * np.arange(columns))
        self.upright = upright
        slots = self.bits.sum(0) if upright else self.bits.flatten()
        self.rules: Rules = slots, rows + 1, line
        self.actions = len(slots)

    def cells(self, position: Array) -> Array:
        """Return float32 `[rows, columns]`: 1 for player 0, -1 for player 1 and 0 where empty."""
        return (np.sign(position[0] & self.bits) - np.sign(position[1] & self.bits)).astype(np.float32)

    def can_arise(self, last: int, other: int) -> bool:
        """Return whether play can lead to these stones, where the owner of `last` has just moved."""
        slots, height, line = self.rules
        if completes_line.py_func(other, height, line):
            return False

        @functools.cache
        def unplay(last: int, other: int) -> bool:
            tops = (1 << (slot & (last | other)).bit_length() >> 1 for slot in slots.tolist())
            earlier = (last ^ top for top in tops if top & last)
            return not last or any(
                not completes_line.py_func(stones, height, line) and unplay(other, stones) for stones in earlier
            )

        columns = (itertools.pairwise(column) for column in (self.bits & (last | other)).T.tolist())
        floating = self.upright and any(above and not under for column in columns for above, under in column)
        return not floating and unplay(last, other)


@helper
def completes_line(stones: int, height: int, line: int) -> bool:
    """Return whether `line` of `stones` are in a row: upwards, across or along either diagonal."""
    up = across = rising = falling = stones
    for i in range(1, line):
        up &= stones >> i
        across &= stones >> i * height
        rising &= stones >> i * (height + 1)
        falling &= stones >> i * (height - 1)
    return up | across | rising | falling != 0


@helper
def landing(position: Array, slot: int) -> int:
    """Return the lowest free bit of `slot`, or 0 if it is full."""
    free = slot & ~(position[0] | position[1])
    return free & -free


@kernel(forceinline=True)
def judge(position: Array, mover: int, reward: Array, mask: Array, rules: Rules) -> int:
    """Write the rewards, the legal moves and the turn that follow a move by `mover`, and return the turn."""
    slots, height, line = rules
    won = completes_line(position[mover], height, line)
    reward[mover], reward[1 - mover] = np.int64(won), -np.int64(won)
    free, moves = 0 if won else ~(position[0] | position[1]), 0
    for action in range(len(slots)):
        mask[action] = slots[action] & free != 0
        moves |= slots[action] & free
    position[TURN] = 1 - mover if moves else GAME_OVER
    return position[TURN]


@helper
def place(position: Array, action: int, reward: Array, mask: Array, rules: Rules) -> int:
    """Make a legal move for the player whose turn it is, and return the next turn."""
    mover = position[TURN]
    position[mover] |= landing(position, rules[0][action])
    return judge(position, mover, reward, mask, rules)


@kernel
def move(position: Array, action: Array, reward: Array, mask: Array, rules: Rules) -> int:
    """The compiled step."""
    return place(position, action[0], reward, mask, rules)


@kernel
def view(position: Array, cells: Array, bits: Array) -> None:
    """Write the board as the player to move sees it. The game must not be over."""
    own, other = position[position[TURN]], position[1 - position[TURN]]
    for cell in range(len(bits)):
        cells[cell] = np.int32(own & bits[cell] != 0) - np.int32(other & bits[cell] != 0)

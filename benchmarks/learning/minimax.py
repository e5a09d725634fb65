"""A perfect player of PettingZoo's tic-tac-toe, as an opponent's script."""

import functools
from collections.abc import Mapping

import numpy as np

from msrl_core.arrays import Array

_LINES = [sum(1 << cell for cell in line) for line in (
    (0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6),
)]  # fmt: skip


def minimax(observation: Mapping[str, Array], mask: Array, generator: np.random.Generator) -> Array:
    """Draw each move evenly from those that keep the game's value."""
    stones = np.einsum("bcp,c->bp", observation["observation"].reshape(-1, 9, 2).astype(int), 1 << np.arange(9))
    return np.array([generator.choice(best_moves(own, other)[1]) for own, other in stones.tolist()])


@functools.cache
def best_moves(own: int, other: int) -> tuple[int, list[int]]:
    """Return the value for the player to move, who has the stones `own`, and the moves that reach it."""
    if any(other & line == line for line in _LINES):
        return -1, []
    values = {cell: -best_moves(other, own | 1 << cell)[0] for cell in range(9) if not (own | other) >> cell & 1}
    best = max(values.values(), default=0)
    return best, [cell for cell, value in values.items() if value == best]

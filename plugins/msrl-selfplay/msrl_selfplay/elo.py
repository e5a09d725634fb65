"""The arithmetic of Elo ratings."""

from collections.abc import Sequence

import numpy as np

from msrl_core.arrays import Array

_WIDEST = 4000.0
"""How far beyond its opponents a rating is looked for."""


def score(margins: Array, seats: Array) -> float:
    """Return the agent's share of what was at stake, with equal weight for each seat.

    A game counts by its margin, and a draw as a game of the mean margin that is shared. Where every win is worth the
    same, this is the usual `(wins + draws / 2) / games`. In poker it follows the chips, and not the count of hands.
    """
    _, which, counts = np.unique(seats, return_inverse=True, return_counts=True)
    stakes, weights = np.abs(margins), 1 / counts[which]
    if not stakes.any():
        return 0.5
    stakes[stakes == 0] = np.average(stakes[stakes > 0], weights=weights[stakes > 0])
    return float(np.average((np.sign(margins) + 1) / 2, weights=weights * stakes))


def performance(ratings: Sequence[float], scores: Sequence[float], games: int) -> float:
    """Return the rating at which the expected scores against these opponents add up to those that were made.

    That is the likeliest rating under Elo's model. One more draw against each opponent keeps a clean sweep finite.
    """
    theirs, made = np.array(ratings), sum((each * games + 0.5) / (games + 1) for each in scores)
    low, high = theirs.min() - _WIDEST, theirs.max() + _WIDEST
    while high - low > 1e-6:
        middle = (low + high) / 2
        expected = (1 / (1 + 10 ** ((theirs - middle) / 400))).sum()
        low, high = (middle, high) if expected < made else (low, middle)
    return float((low + high) / 2)

"""The arithmetic of Elo ratings."""

from collections.abc import Sequence

import numpy as np

from msrl_core.arrays import Array

_SCALE = 400.0
"""The difference in rating at which the odds are ten to one."""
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
        low, high = (middle, high) if _expected(middle, theirs).sum() < made else (low, middle)
    return round(float(low + high) / 2, 5) + 0.0  # so that an even score is 0, and neither -1e-06 nor -0


def standard_error(rating: float, ratings: Sequence[float], games: int) -> float:
    """Return that of a `performance`, if no game is drawn. Draws make it smaller."""
    expected = _expected(rating, np.array(ratings))
    return float(_SCALE / np.log(10) / np.sqrt(games * (expected * (1 - expected)).sum()))


def _expected(rating: float, theirs: Array) -> Array:
    return 1 / (1 + 10 ** ((theirs - rating) / _SCALE))

"""Metrics that are read off the choices that a learner is given."""

from msrl_core.arrays import Array
from msrl_core.environment import Spaces
from msrl_core.kernels import kernel


def has_bounded_actions(spaces: Spaces) -> bool:
    """Return whether all of an action is continuous and bounded, so that a choice is on a scale from -1 to 1."""
    return all(not leaf.is_discrete and leaf.is_bounded for leaf in spaces.action.leaf_spaces)


@kernel
def action_bias(choices: Array) -> float:
    """Return how far a feature's mean is from the middle of its range, averaged over those of `[B, features]`.

    It is 1 if each feature stays at one bound, and near 0 for a policy that switches between the bounds.
    """
    rows, features = choices.shape
    total = 0.0
    for feature in range(features):
        column = 0.0
        for row in range(rows):
            column += min(max(choices[row, feature], -1.0), 1.0)
        total += abs(column)
    return total / choices.size

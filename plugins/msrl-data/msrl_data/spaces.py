"""The spaces of data that comes without an environment."""

import math

import attrs
import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.environment import Space, Spaces
from msrl_data.dataset import Dataset, action_tree, pack_actions
from msrl_data.steps import Steps, as_space, map_leaves

_MOST_CATEGORIES = 32
"""Whole numbers that span more than this are a quantity, unless `data.discrete` says otherwise."""
_MOST_DECLARED_CATEGORIES = 100_000


def unbounded_spaces(steps: Steps, discrete: bool | None) -> Spaces:
    """Return spaces with the shapes of `steps`, whose actions `fit_actions` bounds once faults are out of the way."""

    def observation(array: Array) -> Space:
        if array.dtype == np.uint8 and array.ndim > 2:
            return Space(array.shape[1:], np.uint8, 0, 255, discrete=False)
        return Space(array.shape[1:], np.float32, -np.inf, np.inf)

    observations = as_space(map_leaves(observation, steps.observation))
    if steps.mask is None:
        kind = np.int32 if discrete else np.float32
        return Spaces(observations, as_space(map_leaves(lambda array: Space(array.shape[1:], kind), steps.action)))
    if not isinstance(steps.action, np.ndarray) or steps.action[0].size != 1:
        raise InputError("With masks, an action of several values needs an environment to say which mask is whose.")
    categories = steps.mask[0].size
    return Spaces(observations, Space((), np.int32, 0, categories), mask=Space(categories, np.bool_))


def fit_actions(data: Dataset, discrete: bool | None) -> Dataset:
    """Return `data` with the smallest action space that holds its actions."""
    parts = data.action_parts
    leaves = [_fitted(array, discrete) for array in parts]
    spaces = attrs.evolve(data.spaces, action=as_space(action_tree(data.spaces).assemble(iter(leaves))))
    actions = pack_actions(spaces.action, parts).astype(spaces.action.np_dtype, copy=False)
    return attrs.evolve(data, spaces=spaces, actions=actions.reshape(-1, *spaces.action.shape))


def _fitted(array: Array, discrete: bool | None) -> Space:
    low, high = array.min(0).astype(float), array.max(0).astype(float)
    if discrete is None:
        few = np.all(high - low < _MOST_CATEGORIES) and np.abs([low, high]).max() < 2**24
        discrete = bool(few and np.array_equal(array, np.rint(array)))
    if not discrete:
        margin = np.where(low == high, 1e-3 * np.maximum(np.abs(low), 1), 0)  # networks divide by the width
        return Space(array.shape[1:], np.float32, low - margin, high + margin)
    if np.any(high - low >= _MOST_DECLARED_CATEGORIES):
        raise InputError(f"Actions from {low} to {high} are too many to be categories. Leave data.discrete out.")
    shape = () if math.prod(array.shape[1:]) == 1 else array.shape[1:]
    return Space(shape, np.int32, low.reshape(shape), high.reshape(shape) + 1)

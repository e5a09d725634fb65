"""The spaces of data that comes without an environment."""

import math
from collections.abc import Mapping

import attrs
import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.environment import Space, Spaces
from msrl_data.dataset import Dataset, pack_actions
from msrl_data.steps import Steps, as_space, map_leaves, value_names
from msrl_envs_common.packing import unpacked
from msrl_evaluation.inputs import named_leaves

_MOST_CATEGORIES = 32
"""Whole numbers that span more than this are a quantity, unless `data.discrete` says otherwise."""
_MOST_DECLARED_CATEGORIES = 100_000
_MOST_LEVELS, _STEPS_TO_TELL = 8, 100
"""An action with so few values, in at least so many steps, may be a switch rather than a dial."""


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
        raise InputError(
            "With masks, an action of several values needs an environment, to say which mask columns belong to which "
            "value."
        )
    categories = steps.mask[0].size
    return Spaces(observations, Space((), np.int32, 0, categories), mask=Space(categories, np.bool_))


def fit_actions(data: Dataset, discrete: bool | None, columns: Mapping[str, list[str]]) -> Dataset:
    """Return `data` with the smallest action space that holds its actions. `columns` is as in `Steps`."""
    parts = data.action_parts
    leaves = [_fitted(array, discrete) for array in parts]
    for (name, _), array, leaf in zip(named_leaves(unpacked(data.spaces.action), "action"), parts, leaves, strict=True):
        if discrete is None and not leaf.is_discrete:
            names, values = columns.get(name) or value_names(name, leaf.shape), array.reshape(len(array), -1)
            _refuse_mixture(name, names, values)
            _refuse_levels(names, values)
    spaces = attrs.evolve(data.spaces, action=as_space(unpacked(data.spaces.action).assemble(iter(leaves))))
    actions = pack_actions(spaces.action, parts).astype(spaces.action.np_dtype, copy=False)
    return attrs.evolve(data, spaces=spaces, actions=actions.reshape(-1, *spaces.action.shape))


def _like_categories(array: Array) -> bool:
    low, high = array.min(0).astype(float), array.max(0).astype(float)
    few = np.all(high - low < _MOST_CATEGORIES) and np.abs([low, high]).max() < 2**24
    return bool(few and np.array_equal(array, np.rint(array)))


def _refuse_mixture(name: str, columns: list[str], values: Array) -> None:
    """Refuse categories among continuous values: a policy would answer with numbers that lie between them."""
    chosen = [
        column
        for column, array in zip(columns, values.T, strict=True)
        if _like_categories(array) and array.min() < array.max()
    ]
    if chosen:
        others = [column for column in columns if column not in chosen]
        choice = chosen[0] if len(chosen) == 1 else f"[{','.join(chosen)}]"
        raise InputError(
            f"data.{name} mixes what looks like categories ({', '.join(chosen)}) with continuous values. Name them as "
            f"two parts in its place, as in data.{name}.choice={choice} data.{name}.amount=[{','.join(others)}], "
            "or set data.discrete=false if values between the logged ones are valid too."
        )


def _refuse_levels(columns: list[str], values: Array) -> None:
    """Refuse a few levels such as 0, 50 and 100, since the logs do not say whether 37 is a valid action."""
    for column, array in zip(columns, values.T, strict=True) if len(values) >= _STEPS_TO_TELL else ():
        levels = np.unique(array[:_STEPS_TO_TELL])  # which mostly settles it, without sorting millions of values
        if len(levels) <= _MOST_LEVELS and 1 < len(levels := np.unique(array)) <= _MOST_LEVELS:
            raise InputError(
                f"The action {column} takes only the values {', '.join(f'{level:g}' for level in levels)}. If nothing "
                f"between them is valid, number them 0 to {len(levels) - 1} in the data. Otherwise set "
                "data.discrete=false, and the policy will also choose values between them."
            )


def _fitted(array: Array, discrete: bool | None) -> Space:
    low, high = array.min(0).astype(float), array.max(0).astype(float)
    if discrete is None:
        discrete = _like_categories(array)
    if not discrete:
        margin = np.where(low == high, 1e-3 * np.maximum(np.abs(low), 1), 0)  # networks divide by the width
        return Space(array.shape[1:], np.float32, low - margin, high + margin)
    if np.any(high - low >= _MOST_DECLARED_CATEGORIES):
        raise InputError(f"Actions from {low} to {high} are too many to be categories. Leave data.discrete out.")
    shape = () if math.prod(array.shape[1:]) == 1 else array.shape[1:]
    return Space(shape, np.int32, low.reshape(shape), high.reshape(shape) + 1)

"""Converts Gymnasium's spaces to msrl's, and values between the two."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from msrl_core import InputError
from msrl_core.arrays import Array, as_array
from msrl_core.environment import BaseSpace, DictSpace, Space, TupleSpace
from msrl_core.environment.rows import cast_exactly
from msrl_envs_gym.text import TextSpace

_INT32 = np.iinfo(np.int32)
_FEWEST_ACTIONS = 100
"""How many values of float32 the range of a continuous action must hold."""


def observation_space(space: Any, stacked: bool = False) -> BaseSpace:
    """Convert a space of observations. Floats become float32, and int64 becomes int32 if the bounds allow it."""
    if isinstance(space, spaces.Dict | spaces.Tuple) and len(space):
        if isinstance(space, spaces.Tuple):
            return TupleSpace(observation_space(part, stacked) for part in space.spaces)
        return DictSpace({key: observation_space(part, stacked) for key, part in space.spaces.items()})
    if is_text(space):
        return TextSpace()
    if not isinstance(space, spaces.Box):
        return _categories(space, "observation", "Box, Dict, Tuple, Text", stacked)
    low, high, dtype = space.low, space.high, space.low.dtype
    if dtype.kind == "f":
        low, high, dtype = _float32(low), _float32(high), np.dtype(np.float32)
    elif dtype.itemsize > 4:
        dtype = np.dtype(np.int32 if _fits_int32(space) else np.int64)
        high = np.minimum(high, high.dtype.type(np.iinfo(np.int64).max))
    return Space(space.shape, dtype, low, high, discrete=False, stacked=stacked)


def action_space(space: Any) -> Any:
    """Convert a space of actions: to int32 categories, or to float32 within the original bounds."""
    if isinstance(space, spaces.Tuple) and len(space):
        return TupleSpace(map(action_space, space.spaces))
    if isinstance(space, spaces.Dict) and len(space):
        return DictSpace({key: action_space(part) for key, part in space.spaces.items()})
    if not isinstance(space, spaces.Box):
        return _categories(space, "action", "Box, Dict, Tuple", False)
    if space.low.dtype.kind == "f":
        low, high = _float32(space.low), _float32(space.high)
        with np.errstate(invalid="ignore", over="ignore"):
            width = space.high.astype(float) - space.low
            if np.any((width > 0) & (width < _FEWEST_ACTIONS * np.abs(np.spacing(high)))):
                raise InputError(
                    f"The action space {space} is too narrow to represent in float32, given its distance from zero. "
                    "Add the wrapper gymnasium.wrappers:RescaleAction, with min_action=-1 and max_action=1."
                )
        low = np.where(np.isfinite(low) & (low < space.low), np.nextafter(low, high), low)
        high = np.where(np.isfinite(high) & (high > space.high), np.nextafter(high, low), high)
        return Space(space.shape, np.float32, low, high)
    if not _fits_int32(space) or np.any(space.high == _INT32.max):
        raise InputError(f"The action space {space} holds too many integers to choose from. Give it tight bounds.")
    return Space(space.shape, np.int32, space.low, space.high.astype(np.int64) + 1)


def without_bounds(space: BaseSpace) -> BaseSpace:
    """Return `space` with no bounds on its floats."""
    if isinstance(space, DictSpace):
        return DictSpace({key: without_bounds(part) for key, part in space.parts.items()})
    if isinstance(space, TupleSpace):
        return TupleSpace(map(without_bounds, space.parts.values()))
    if type(space) is Space and space.np_dtype.kind == "f":
        return Space(space.shape, space.np_dtype, -np.inf, np.inf, stacked=space.stacked)
    return space


def observation_converter(space: BaseSpace, what: str = "observation") -> Callable[[Any], Any]:
    """Return a function that gives an observation the types of `space`, and drops the keys that `space` lacks.

    It refuses to round or wrap an integer.
    """
    if isinstance(space, TextSpace):
        return space.encode
    if isinstance(space, Space) and space.np_dtype.kind != "f":
        return functools.partial(_integers, space.np_dtype, what) if space.shape else _integer(space.np_dtype, what)
    if isinstance(space, Space):
        return functools.partial(np.asarray, dtype=space.np_dtype) if space.shape else space.np_dtype.type
    assert isinstance(space, DictSpace | TupleSpace)
    parts = [(key, observation_converter(part, f"{what}[{key!r}]")) for key, part in space.parts.items()]
    if isinstance(space, DictSpace):
        return _dict_converter(space, parts)
    return lambda value: tuple(convert(value[key]) for key, convert in parts)


def holds_plain_numbers(space: BaseSpace) -> bool:
    """Return whether a batch can convert observations by itself: they have no text, and no booleans to be checked."""
    return all(type(leaf) is Space and leaf.np_dtype.kind != "b" for leaf in space.leaf_spaces)


def action_converter(space: Any) -> Callable[[Any], Any]:
    """Return a function that gives an action the type and shape of the Gymnasium space `space`."""
    if isinstance(space, spaces.Dict):
        by_key = [(key, action_converter(part)) for key, part in space.spaces.items()]
        return lambda action: {key: convert(action[key]) for key, convert in by_key}
    if isinstance(space, spaces.Tuple):
        in_order = [action_converter(part) for part in space.spaces]
        return lambda action: tuple(convert(part) for convert, part in zip(in_order, action, strict=True))
    if isinstance(space, spaces.Discrete):
        return lambda action: action if type(action) is int else int(as_array(action).item())
    dtype, shape = space.dtype, space.shape

    def convert(action: Any) -> Array:
        fits = type(action) is np.ndarray and action.dtype is dtype and action.shape == shape
        return action if fits else as_array(action).astype(dtype).reshape(shape)

    return convert


def batch_of_actions(space: Any, actions: Any) -> Any:
    """Return unpacked actions of several copies in the types of `space`, which is that of one copy."""
    if isinstance(space, spaces.Dict):
        return {key: batch_of_actions(part, actions[key]) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(batch_of_actions, space.spaces, actions))
    return actions.astype(space.dtype)


def is_text(space: Any) -> bool:
    """Return whether the values of a Gymnasium space are strings, as those of `Text` and MiniGrid's missions are."""
    return isinstance(space, spaces.Space) and space.dtype is not None and space.dtype.kind == "U"


def _dict_converter(space: DictSpace, parts: list[tuple[Any, Callable[[Any], Any]]]) -> Callable[[Any], Any]:
    """An array that has its type already is taken without a call, which would cost more than copying it does."""
    ndarray = np.ndarray
    dtypes = [part.np_dtype if type(part) is Space and part.shape else None for part in space.parts.values()]
    typed = [(key, dtype, convert) for (key, convert), dtype in zip(parts, dtypes, strict=True)]

    def convert_parts(value: Any) -> dict[Any, Any]:
        state = {}
        for key, dtype, convert in typed:
            part = value[key]
            state[key] = part if type(part) is ndarray and part.dtype is dtype else convert(part)
        return state

    return convert_parts


def _integers(dtype: np.dtype[Any], what: str, value: Any) -> Array:
    array = np.asarray(value)
    return array if array.dtype == dtype else cast_exactly(array, dtype, what)


def _integer(dtype: np.dtype[Any], what: str) -> Callable[[Any], Any]:
    kind: Any = dtype.type
    greatest, plain = 1 if dtype.kind == "b" else np.iinfo(dtype).max, (int, np.int64)
    return lambda value: (
        _scalar(kind, value) if type(value) in plain and 0 <= value <= greatest else _integers(dtype, what, value)[()]
    )


@functools.lru_cache(4096)
def _scalar(kind: Any, value: int) -> Any:
    """NumPy is slow to make a scalar."""
    return kind(value)


def _categories(space: Any, what: str, others: str, stacked: bool) -> Space:
    low: Any
    if isinstance(space, spaces.Discrete):
        low, count = space.start, np.asarray(space.n)
    elif isinstance(space, spaces.MultiDiscrete):
        low, count = space.start, space.nvec
    elif isinstance(space, spaces.MultiBinary):
        low, count = 0, np.full(space.shape, 2)
    else:
        raise InputError(
            f"The {what} space {space!r} is not supported. Set `{what}_space`, with a wrapper if need be, "
            f"to one of gymnasium.spaces: {others}, Discrete, MultiDiscrete or MultiBinary."
        )
    return Space(count.shape, np.int32, low, low + count.astype(np.int64), stacked=stacked)


def _fits_int32(box: spaces.Box) -> bool:
    return bool(np.all(box.low >= _INT32.min) and np.all(box.high <= _INT32.max))


def _float32(bound: Array) -> Array:
    with np.errstate(over="ignore"):
        return bound.astype(np.float32)

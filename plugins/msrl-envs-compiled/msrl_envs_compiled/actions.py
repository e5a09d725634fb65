"""Hands `step` its action: a row of the batch's array, or for Dict and Tuple actions a record of their parts."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from msrl_core.arrays import Array
from msrl_core.environment import Space
from msrl_envs_common.packing import PackedSpace
from msrl_envs_compiled.writing import Wrap


def action_source(space: Space, action: Array, show: Callable[[Array], Any] = lambda records: records) -> Any:
    """Return what `action_reader` reads from. `show` wraps the records that it gives out."""
    if not isinstance(space, PackedSpace):
        return action
    records, size = np.zeros(len(action), _record_type(space.tree)), math.prod(space.shape)
    places = space.tree.leaves(space.unpack(np.arange(size).reshape(space.shape)))
    columns = np.concatenate([leaf.ravel() for leaf in places]).astype(np.int64)
    discrete = columns % space.shape[-1] < len(space.sizes)
    integers, floats = (records.view(dtype).reshape(-1, size) for dtype in (np.int32, np.float32))
    return action.reshape(-1, size), columns, discrete, integers, floats, show(records)


def action_reader(space: Space, wrap: Wrap) -> Any:
    """Return `read(source, copy)`, which gives the action of one copy."""
    return wrap(_read_record if isinstance(space, PackedSpace) else lambda action, copy: action[copy])


def _read_record(source: Any, copy: int) -> Any:
    packed, columns, discrete, integers, floats, records = source
    for place, column in enumerate(columns):
        if discrete[place]:
            integers[copy, place] = packed[copy, column]
        else:
            floats[copy, place] = packed[copy, column]
    return records[copy]


def _record_type(space: Any) -> Any:
    if isinstance(space, Space):
        return np.dtype((np.int32 if space.is_discrete else np.float32, space.shape))
    return np.dtype([(str(key), _record_type(part)) for key, part in space.parts.items()])

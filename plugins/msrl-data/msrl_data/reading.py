"""Reads a data set."""

from typing import Any

import numpy as np

from msrl_core import InputError
from msrl_core.environment import Space, Spaces
from msrl_data.config import DataConfig
from msrl_data.dataset import Dataset, final_rows_after


def read_data(source: Any, spaces: Spaces | None = None) -> Dataset:
    """Return the data set in a dict of arrays: `observation`, `action`, `reward`, `episode` and `terminated`."""
    arrays = source.path if isinstance(source, DataConfig) else source
    if isinstance(arrays, Dataset):
        return arrays
    if not isinstance(arrays, dict):
        raise InputError("data.path must be a dict of arrays.")
    if spaces is None:
        observation, action = np.asarray(arrays["observation"]), np.asarray(arrays["action"])
        discrete = action.dtype.kind != "f"
        kind = np.int32 if discrete else np.float32
        actions = Space(action.shape[1:], kind, action.min(0), action.max(0) + discrete)
        spaces = Spaces(Space(observation.shape[1:], np.float32), actions)
    observations, taken = (
        tuple(
            np.ascontiguousarray(array, leaf.np_dtype).reshape(-1, *leaf.shape)
            for leaf, array in zip(space.leaf_spaces, space.leaves(arrays[name]), strict=True)
        )
        for name, space in (("observation", spaces.observation), ("action", spaces.action))
    )
    steps = len(taken[0])
    terminated = np.asarray(arrays.get("terminated", np.zeros(steps)), np.bool_)
    episode = np.asarray(arrays.get("episode", np.zeros(steps)))
    ends = np.flatnonzero(np.append(episode[1:] != episode[:-1], True) | terminated)
    return Dataset(
        spaces=spaces,
        observations=observations,
        actions=taken,
        rewards=np.asarray(arrays["reward"], np.float32) if "reward" in arrays else None,
        terminated=terminated,
        masks=np.asarray(arrays["mask"], np.bool_) if "mask" in arrays else None,
        starts=np.append(0, ends + 1),
        final_rows=final_rows_after(steps, np.zeros(len(ends), np.bool_)),
    )

"""Finds where a vector environment says which actions are legal."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.environment import Space
from msrl_envs_gym.masks import KEY, as_flags
from msrl_envs_gym.vector.making import Vector, copies_have, layers

IN_OBSERVATION, IN_INFO, BY_METHOD = f'obs["{KEY}"]', f'info["{KEY}"]', "action_masks()"


class VectorMasks:
    """Reads masks from `source`, which is None if there are none. The places are those of a single environment."""

    def __init__(self, env: Vector, actions: Space, first_info: Mapping[str, Any]) -> None:
        self._env, self._actions, self._size = env, actions, sum(actions.sizes)
        self._method = next((layer.action_masks for layer in layers(env) if hasattr(layer, "action_masks")), None)
        seen = env.single_observation_space
        found = {
            IN_OBSERVATION: isinstance(seen, spaces.Dict) and KEY in seen.spaces,
            IN_INFO: KEY in first_info,
            BY_METHOD: self._method or copies_have(env, "action_masks"),
        }
        self.source = next((name for name, exists in found.items() if exists), None)

    def read(self, into: Array, rows: Array, observation: Any, info: Mapping[str, Any]) -> None:
        """Write the masks of `rows` as they are after a call of the environment."""
        if self.source == BY_METHOD:
            given = self._method() if self._method else self._env.unwrapped.call("action_masks")  # type: ignore[attr-defined]
        else:
            given = (observation if self.source == IN_OBSERVATION else info).get(KEY)
        if self.source == IN_OBSERVATION and isinstance(given, tuple | Mapping):  # in parts, each for all copies
            given = self._actions.flat_mask(given)
        elif isinstance(given, Mapping):  # an info, in which each key has a twin that says which copies gave it
            given = self._actions.flat_mask(_given_parts(given))
        if given is None:
            into[rows] = False
        elif isinstance(given, np.ndarray) and given.shape == into.shape and given.dtype.kind in "biu":
            into[rows] = given[rows]
        else:
            for row in np.flatnonzero(rows):
                into[row] = False if given[row] is None else self._flags(given[row])

    def read_final(self, into: Array, rows: Array, info: Mapping[str, Any]) -> None:
        """Write the last masks of episodes that the environment has already reset. A method no longer knows them."""
        into[rows] = False
        if self.source == IN_INFO:
            self.read(into, rows, None, info.get("final_info", {}))
        for row in np.flatnonzero(rows) if self.source == IN_OBSERVATION else ():
            into[row] = self._flags(info["final_obs"][row][KEY])

    def complete(self, masks: Array, final: Array) -> None:
        """Allow every action of a feature that has none in the `final` rows, and refuse such a feature elsewhere."""
        stuck = ~np.logical_or.reduceat(masks, self._actions.starts, axis=1)
        if stuck[~final].any():
            raise InputError(
                f"The environment's {self.source} leaves copy {np.flatnonzero(stuck.any(1) & ~final)[0]} no legal "
                "action, though its episode is not over. End the episode there, or allow an action that does nothing."
            )
        masks |= np.repeat(stuck, self._actions.sizes, axis=1)

    def _flags(self, given: Any) -> Array:
        return as_flags(given, self._actions, self._size, str(self.source))


def _given_parts(info: Mapping[str, Any]) -> dict[str, Any]:
    """Return a mask by the parts of Dict actions. Where a copy gave none for a part, all of that part is legal."""
    parts = {key: part for key, part in info.items() if not (key.startswith("_") and key[1:] in info)}
    for key, part in parts.items():
        if isinstance(part, Mapping):
            parts[key] = _given_parts(part)
        elif part.dtype == object:  # lists, tuples or None
            flat = [None if row is None else np.hstack(row) for row in part]
            full = next((np.ones_like(row) for row in flat if row is not None), None)
            parts[key] = None if full is None else np.stack([full if row is None else row for row in flat])
        else:
            parts[key] = np.where(np.asarray(info.get(f"_{key}", True))[..., None], part, 1)
    return parts

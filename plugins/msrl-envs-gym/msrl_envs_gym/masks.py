"""Finds where an environment says which actions are legal."""

from collections.abc import Callable
from typing import Any

import attrs
import gymnasium
import numpy as np
from gymnasium import spaces

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.environment import Space
from msrl_envs_common.packing import PackedSpace
from msrl_envs_gym.layers import Env, layers

KEY = "action_mask"


@attrs.frozen
class MaskSource:
    """Where masks come from.

    Attributes:
        name: The place, in words for the user.
        actions: What is masked.
        fetch: Takes the latest observation and info, and returns the mask as the environment gave it, or None.
        in_observation: Whether the outermost observation holds the mask.
    """

    name: str
    actions: Space
    fetch: Callable[[Any, Any], Any]
    in_observation: bool = False
    size: int = attrs.field(init=False, default=attrs.Factory(lambda self: sum(self.actions.sizes), takes_self=True))

    def read(self, observation: Any, info: Any, final: bool) -> Array:
        """Return a new flat array of booleans. A final state need not have a mask."""
        given = self.fetch(observation, info)
        if given is None:
            if final:
                return np.ones(self.size, np.bool_)
            raise InputError(f"The environment gave no {self.name}. Give one from `reset` and from every `step`.")
        return as_flags(given, self.actions, self.size, self.name)


def as_flags(given: Any, actions: Space, size: int, name: str) -> Array:
    """Return a mask as a new flat array of `size` booleans. It may come in parts, as the actions do."""
    if type(given) is np.ndarray and given.shape == (size,) and given.dtype.kind != "f":
        return given.astype(np.bool_)
    if isinstance(actions, PackedSpace):
        given = actions.flat_mask(given)
    in_parts = isinstance(given, tuple | list) and len(given) != size
    given = np.asarray([flag for part in given for flag in np.ravel(part)] if in_parts else given)
    if given.size != size:
        raise InputError(
            f"The environment's {name} has {given.size} flags, but its actions need {size}: "
            "one for each value of each feature, so two for each bit of a MultiBinary."
        )
    if given.dtype.kind == "f" and not given.min() >= 0:  # as in a mask that is added to logits, where 0 is legal
        raise InputError(f"The environment's {name} holds {given.min()}. Give 1 for a legal action and 0 for others.")
    return given.astype(np.bool_).ravel()


class MaskTap(gymnasium.ObservationWrapper[Any, Any, Any]):
    """Notes the mask in an observation before an outer wrapper flattens, stacks or drops it."""

    mask: Any = None

    def observation(self, observation: Any) -> Any:
        self.mask = observation.get(KEY)
        return observation


def find_mask(env: Env, actions: Space, reset: Callable[[], tuple[Any, Any]]) -> MaskSource | None:
    """Look in the observation, then in the `info` that `reset` gives, then for a method."""
    chain, size = list(layers(env)), sum(actions.sizes)
    holders = [depth for depth, layer in enumerate(chain) if _flags_in(layer.observation_space) is not None]
    if holders:
        depth = next((depth for depth in holders if _flags_in(chain[depth].observation_space) == size), holders[-1])
        if depth == 0:
            return MaskSource(
                f'obs["{KEY}"]', actions, lambda observation, _: observation.get(KEY), in_observation=True
            )
        tap = chain[depth - 1].env = MaskTap(chain[depth])
        return MaskSource(f'obs["{KEY}"] beneath {type(chain[depth - 1]).__name__}', actions, lambda *_: tap.mask)
    _, info = reset()
    if KEY in info:
        return MaskSource(f'info["{KEY}"]', actions, lambda _, info: info.get(KEY))
    method = next((layer.action_masks for layer in chain if callable(getattr(layer, "action_masks", None))), None)
    return None if method is None else MaskSource("action_masks()", actions, lambda *_: method())


def _flags_in(space: Any) -> int | None:
    if not isinstance(space, spaces.Dict) or KEY not in space.spaces:
        return None
    return _size(space[KEY])


def _size(space: Any) -> int:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return sum(map(_size, space.values() if isinstance(space, spaces.Dict) else space))
    return int(np.prod(space.shape or ()))

"""Puts agents whose spaces may differ on one axis."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces as gym_spaces

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.environment import DictSpace, Space, packed
from msrl_core.environment.rows import cast_exactly
from msrl_envs_gym import spaces
from msrl_envs_gym.masks import KEY, as_flags


class Observations:
    """Boxes of one shape and type stay as they are. Anything else is flattened, and padded with zeros.

    Args:
        masked: Whether an `action_mask` among them is applied to the actions, and so is no part of them.

    Attributes:
        space: The observations of all agents. Its bounds include the zeros of an agent that is absent.
    """

    def __init__(self, given: Sequence[Any], masked: bool) -> None:
        self._spaces = [_without_mask(space) if masked else space for space in given]
        first = self._spaces[0]
        self._flat = not all(
            isinstance(space, gym_spaces.Box) and (space.shape, space.dtype) == (first.shape, first.dtype)
            for space in self._spaces
        )
        boxes = self._spaces
        if self._flat:
            if unfit := [space for space in boxes if not space.is_np_flattenable]:
                raise InputError(f"The observation space {unfit[0]} has no fixed size. Convert it with a wrapper.")
            boxes = [gym_spaces.flatten_space(space) for space in boxes]
        shape = max(box.shape for box in boxes)
        low, high = (np.zeros(shape, np.float32 if self._flat else first.dtype) for _ in range(2))
        for box in boxes:
            part = slice(box.shape[0]) if self._flat else ...
            low[part], high[part] = np.minimum(low[part], box.low), np.maximum(high[part], box.high)
        (one,) = spaces.observation_space(gym_spaces.Box(low, high, shape, low.dtype.type)).leaf_spaces
        self.space = one.with_batch(len(given))
        self._unwrap = [masked and _holds_mask(space) and set(space) == {KEY, "observation"} for space in given]

    def write(self, rows: Array, index: int, observation: Any) -> None:
        """Put the observation of agent `index` into its row, which holds zeros."""
        space = self._spaces[index]
        try:
            value = observation["observation"] if self._unwrap[index] else observation
            _check_integers(space, value, f"observation of agent {index}")
            if self._flat:
                size = gym_spaces.flatdim(space)
                rows[index, :size] = np.asarray(gym_spaces.flatten(space, value)).reshape(size)
            else:
                array = np.reshape(value, space.shape)
                exact = rows.dtype.kind == "f" or rows.dtype == array.dtype
                rows[index] = array if exact else cast_exactly(array, rows.dtype, f"observation of agent {index}")
        except InputError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"The observation of agent {index} cannot be read ({error!r}). Make it agree with {space}."
            ) from None


class Actions:
    """`Discrete` actions count from 0, and are padded with choices that the mask forbids.

    Other spaces that differ become the parts of a Dict, each named after the first agent that has it. An agent acts
    with its own part. The mask leaves it one choice in the others.

    Args:
        given: Each agent's space, by its name.

    Attributes:
        space: The actions of all agents.
        counts: Each agent's number of choices, or None unless all are `Discrete`.
        needs_mask: Whether an agent may have choices that are not its own.
    """

    def __init__(self, given: Mapping[str, Any]) -> None:
        own = list(given.values())
        self.counts: list[int] | None = None
        self._keys: list[str] = []
        if all(isinstance(space, gym_spaces.Discrete) for space in own):
            self.counts, self._starts = [int(space.n) for space in own], [int(space.start) for space in own]
            one = Space((), np.int32, 0, max(self.counts))
            self._masked = [_MaskPart(Space((), np.int32, 0, count), 0) for count in self.counts]
        elif all(space == own[0] for space in own):
            one = packed(spaces.action_space(own[0]))
            self._masked = [_MaskPart(one, 0)] * len(own)
        else:
            self._keys = [list(given)[own.index(space)] for space in own]
            kinds, parts, start = {key: spaces.action_space(given[key]) for key in self._keys}, {}, 0
            for key, kind in kinds.items():
                parts[key] = _MaskPart(packed(kind), start)
                start = parts[key].columns.stop
            one, self._masked = packed(DictSpace(kinds)), [parts[key] for key in self._keys]
        self.space, self._converters = one.with_batch(len(own)), [spaces.action_converter(space) for space in own]
        self.needs_mask = self.counts is not None or bool(self._keys and one.categories)

    def convert(self, index: int, action: Any) -> Any:
        """Return the action of agent `index` as its own space has it."""
        action = self.space.unpack(action) if self.counts is None else action + self._starts[index]
        return self._converters[index](action[self._keys[index]] if self._keys else action)

    def write_mask(self, rows: Array, index: int, observation: Any, info: Any) -> None:
        """Put the legal actions of agent `index` into its row. A feature without any keeps what it has."""
        part, given = self._masked[index], given_mask(observation, info)
        if not part.size:
            return
        what = f"{KEY} of agent {index}"
        mask = np.ones(part.size, np.bool_) if given is None else as_flags(given, part.space, part.size, what)
        for feature in part.features:
            if mask[feature].any():
                rows[index, part.columns][feature] = mask[feature]


class _MaskPart:
    """The `columns` of a mask that cover an agent's own `space`, and within them those of each of its `features`."""

    def __init__(self, space: Space, start: int) -> None:
        edges = [0, *itertools.accumulate(space.sizes if space.categories else ())]
        self.space, self.size, self.columns = space, edges[-1], slice(start, start + edges[-1])
        self.features = list(itertools.starmap(slice, itertools.pairwise(edges)))


def find_teams(agents: Sequence[Any], given: Mapping[str, Any] | None) -> dict[str, tuple[int, ...]]:
    """Return each team's indices, or nothing for one team. By default a team is a name without its final number."""
    names = [str(agent) for agent in agents]
    if given is None:
        stems = [name.rstrip("0123456789").rstrip("_-") for name in names]
        given = {stem: [name for name, own in zip(names, stems, strict=True) if own == stem] for stem in stems}
    listed = [str(agent) for team in given.values() for agent in team]
    if sorted(listed) != sorted(names):
        raise InputError(f"env.teams lists the agents {listed}. Put each of {names} in exactly one team.")
    teams = {team: tuple(sorted(names.index(str(agent)) for agent in members)) for team, members in given.items()}
    return teams if len(teams) > 1 else {}


def given_mask(observation: Any, info: Any) -> Any:
    """Return the `action_mask` in an agent's observation or else its info, or None."""
    masks = (place.get(KEY) for place in (observation, info) if isinstance(place, Mapping))
    return next((mask for mask in masks if mask is not None), None)


def _check_integers(space: Any, value: Any, what: str) -> None:
    """Refuse what flattening would round, or would turn into the one-hot code of another category."""
    if isinstance(space, gym_spaces.Dict | gym_spaces.Tuple):
        for key, part in space.spaces.items() if isinstance(space, gym_spaces.Dict) else enumerate(space.spaces):
            _check_integers(part, value[key], what)
    elif space.dtype.kind in "biu":
        array = np.asarray(value)
        whole = array if array.dtype == space.dtype else cast_exactly(array, space.dtype, what)
        if not isinstance(space, gym_spaces.Box) and not space.contains(whole.reshape(space.shape)):
            raise InputError(f"The {what} is {value}, which is not in {space}. Declare a space that holds every value.")


def _holds_mask(space: Any) -> bool:
    return isinstance(space, gym_spaces.Dict) and KEY in space.spaces and len(space) > 1


def _without_mask(space: Any) -> Any:
    if not _holds_mask(space):
        return space
    rest = {key: part for key, part in space.spaces.items() if key != KEY}
    return rest["observation"] if list(rest) == ["observation"] else gym_spaces.Dict(rest)

"""Puts agents whose spaces may differ on one axis."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces as gym_spaces

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.environment import DictSpace, Space, packed
from msrl_core.environment.rows import cast_exactly
from msrl_envs_gym import spaces
from msrl_envs_gym.masks import KEY, as_flags

_MAPPINGS = dict, Mapping  # the first is much faster to test for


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
        flat = not all(
            isinstance(space, gym_spaces.Box) and (space.shape, space.dtype) == (first.shape, first.dtype)
            for space in self._spaces
        )
        boxes = self._spaces
        if flat:
            if unfit := [space for space in boxes if not space.is_np_flattenable]:
                raise InputError(f"The observation space {unfit[0]} has no fixed size. Convert it with a wrapper.")
            boxes = [gym_spaces.flatten_space(space) for space in boxes]
        shape = max(box.shape for box in boxes)
        low, high = (np.zeros(shape, np.float32 if flat else first.dtype) for _ in range(2))
        for box in boxes:
            part = slice(box.shape[0]) if flat else ...
            low[part], high[part] = np.minimum(low[part], box.low), np.maximum(high[part], box.high)
        (one,) = spaces.observation_space(gym_spaces.Box(low, high, shape, low.dtype.type)).leaf_spaces
        self.space = one.with_batch(len(given))
        self._unwrap = [masked and _holds_mask(space) and set(space) == {KEY, "observation"} for space in given]
        self._writers = [
            _writer(space, 0, None if flat else one.np_dtype, f"observation of agent {index}")
            for index, space in enumerate(self._spaces)
        ]

    def write(self, rows: Array, index: int, observation: Any) -> None:
        """Put the observation of agent `index` into its row, which holds zeros."""
        try:
            value = observation["observation"] if self._unwrap[index] else observation
            self._writers[index](rows.reshape(len(rows), -1)[index], value)
        except InputError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            space = self._spaces[index]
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
        if self.counts is not None:
            return int(action) + self._starts[index]
        action = self.space.unpack(action)
        return self._converters[index](action[self._keys[index]] if self._keys else action)

    def write_mask(self, rows: Array, index: int, observation: Any, info: Any) -> None:
        """Put the legal actions of agent `index` into its row. A feature without any keeps what it has."""
        part, given = self._masked[index], given_mask(observation, info)
        if given is None or not part.size:
            rows[index, part.columns] = True
            return
        mask = as_flags(given, part.space, part.size, f"{KEY} of agent {index}")
        for feature in part.features:
            if np.count_nonzero(mask[feature]):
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
    for place in observation, info:
        if type(place) is not np.ndarray and isinstance(place, _MAPPINGS) and (mask := place.get(KEY)) is not None:
            return mask
    return None


def _writer(space: Any, start: int, dtype: Any, what: str) -> Callable[[Array, Any], None]:
    """Return a function that flattens a value into a row from column `start` on, as Gymnasium's `flatten` does.

    It refuses what would be rounded, or would turn into the one-hot code of another category.

    Args:
        dtype: The type that integers must fit, if it is not that of their space.
    """
    if isinstance(space, gym_spaces.Dict | gym_spaces.Tuple):
        writers = []
        for key, part in space.spaces.items() if isinstance(space, gym_spaces.Dict) else enumerate(space.spaces):
            writers.append((key, _writer(part, start, dtype, what)))
            start += gym_spaces.flatdim(part)

        def write_parts(row: Array, value: Any) -> None:
            for key, write in writers:
                write(row, value[key])

        return write_parts
    size, dtype, is_box = gym_spaces.flatdim(space), dtype or space.dtype, isinstance(space, gym_spaces.Box)
    columns, is_whole = slice(start, start + size), dtype.kind in "biu"
    first, count = (int(space.start), size) if isinstance(space, gym_spaces.Discrete) else (0, 0)

    def write_leaf(row: Array, value: Any) -> None:
        if count and isinstance(value, int | np.integer) and 0 <= (place := int(value) - first) < count:
            row[start + place] = 1
            return
        array = np.asarray(value)
        if is_whole and array.dtype != dtype:
            array = cast_exactly(array, dtype, what)
        if is_whole and not is_box and not space.contains(array := array.reshape(space.shape)):
            raise InputError(f"The {what} is {value}, which is not in {space}. Declare a space that holds every value.")
        flat: Any = array if is_box else gym_spaces.flatten(space, array if is_whole else value)
        row[columns] = flat.reshape(size)

    return write_leaf


def _holds_mask(space: Any) -> bool:
    return isinstance(space, gym_spaces.Dict) and KEY in space.spaces and len(space) > 1


def _without_mask(space: Any) -> Any:
    if not _holds_mask(space):
        return space
    rest = {key: part for key, part in space.spaces.items() if key != KEY}
    return rest["observation"] if list(rest) == ["observation"] else gym_spaces.Dict(rest)

"""Checks logged steps against their spaces, names what is wrong, and cuts it out."""

import math
from collections.abc import Callable

import attrs
import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.environment import BaseSpace, Space, Spaces
from msrl_data.dataset import UNKNOWN, Dataset, pack_actions
from msrl_data.steps import Steps, value_names
from msrl_envs_common.packing import unpacked
from msrl_evaluation.inputs import named_leaves

_BLOCK_VALUES = 2**20
_ROUNDING = 1e-4
"""How far outside its bounds an action may be, as a share of their width, because the log rounded it."""


@attrs.frozen
class Checked:
    """The steps that are sound, a sentence for each kind of fault in the others, and what else is worth knowing."""

    data: Dataset
    faults: list[str]
    notes: list[str]


def check_steps(steps: Steps, spaces: Spaces, name: str, *, clip_actions: bool = False) -> Checked:
    """Return `steps` in the types of `spaces`, without the faulty ones. An episode is cut where any were."""
    return _Checker(steps, spaces, name, clip_actions).run()


class _Checker:
    def __init__(self, steps: Steps, spaces: Spaces, name: str, clip_actions: bool) -> None:
        self._steps, self._spaces, self._name, self._clip = steps, spaces, name, clip_actions
        self._count = len(steps.terminated)
        self._finals = np.full(len(steps.starts) - 1, UNKNOWN) if steps.final_rows is None else steps.final_rows
        self._seen = self._count + np.count_nonzero(self._finals != UNKNOWN)
        self._faulty: list[Array] = []
        self._faults: list[str] = []
        self._notes = list(steps.notes)

    def run(self) -> Checked:
        steps, spaces = self._steps, self._spaces
        for (problem, column), rows in steps.faults.items():
            self._report(problem, rows, column)
        if len(steps.gaps):
            place = self._place(int(steps.gaps[0]), None)
            self._faults.append(
                f"{self._name} has {_counted(steps.gaps, 'gap')} within episodes, first before {place}."
            )
        observations = self._field("observation", steps.observation, spaces.observation, self._seen)
        actions = self._field("action", steps.action, unpacked(spaces.action), self._count)
        rewards = None
        if steps.reward is not None:
            (rewards,) = self._field("reward", steps.reward, Space((), np.float32), self._count)
        data = Dataset(
            spaces=spaces,
            observations=observations,
            actions=pack_actions(spaces.action, actions),
            rewards=rewards,
            terminated=np.asarray(steps.terminated, np.bool_),
            masks=self._masks(actions),
            starts=np.asarray(steps.starts, np.int64),
            final_rows=np.asarray(self._finals, np.int64),
            columns=self._observation_columns(),
        )
        return Checked(self._cut(data), self._faults, self._notes)

    def _observation_columns(self) -> tuple[tuple[str, ...], ...]:
        leaves = named_leaves(self._spaces.observation, "observation")
        columns = tuple(tuple(self._steps.columns.get(name, ())) for name, _ in leaves)
        return columns if all(names and not names[0].endswith("[0]") for names in columns) else ()

    def _field(self, field: str, tree: object, space: BaseSpace, rows: int) -> tuple[Array, ...]:
        mismatch = f"The {field}s of {self._name} do not fit {space}"
        try:
            arrays = space.leaves(tree)
        except InputError as error:
            raise InputError(f"{mismatch}. {error}") from None
        leaves = []
        for (name, leaf), array in zip(named_leaves(space, field), arrays, strict=True):
            fits = (
                array.ndim and len(array) == rows and np.squeeze(array[0]).shape == np.empty(leaf.shape).squeeze().shape
            )
            if not fits or array.dtype.kind not in "biuf":
                found = f"{array.dtype} of shape {array.shape[1:]}" if array.ndim else "made of parts"
                raise InputError(f"{mismatch}: {name} is {found}. Use the environment that the data came from.")
            leaves.append(self._leaf(name, array.reshape(rows, -1), leaf).reshape(rows, *leaf.shape))
        return tuple(leaves)

    def _leaf(self, name: str, values: Array, space: Space) -> Array:
        field = name.partition(".")[0]
        low, high = (np.broadcast_to(bound, space.shape).reshape(-1) for bound in space.boundary)
        with np.errstate(over="ignore", invalid="ignore"):
            if space.np_dtype.kind == "f":
                values = values.astype(space.np_dtype, copy=False)
            if values.dtype.kind == "f":
                self._scan("a value that is missing or is not a finite number", name, values, space, _not_finite)
            outside = f"{'a' if field == 'mask' else 'an'} {field} outside {space}"
            if space.np_dtype.kind != "f":
                top = high - space.is_discrete
                self._scan(outside, name, values, space, lambda v: _beyond(v, low, top) | (v % 1 > 0))
            elif field == "action":
                slack = np.nan_to_num(_ROUNDING * (high - low), posinf=0)
                problem = f"{outside}, which data.clip_actions=true would clip"
                if not self._clip:
                    self._scan(problem, name, values, space, lambda v: _beyond(v, low - slack, high + slack))
                elif len(rows := _rows_where(values, lambda v: _beyond(v, low - slack, high + slack))):
                    self._notes.append(f"{name} was clipped to its bounds in {_counted(rows, 'row')}.")
                np.clip(values, low, high, out=values)
            elif space.is_bounded and len(rows := _rows_where(values, lambda v: _beyond(v, low, high))):
                self._notes.append(
                    f"{name} is outside {space} in {_counted(rows, 'row')}. Check its columns and units."
                )
            return np.ascontiguousarray(values, space.np_dtype)

    def _masks(self, actions: tuple[Array, ...]) -> Array | None:
        space, masks = self._spaces.mask, self._steps.mask
        if space is None:
            if masks is not None:
                self._notes.append("The masks are not used, since the environment has none.")
            return None
        if masks is None:
            return np.ones((self._seen, *space.shape), np.bool_)
        (masks,) = self._field("mask", masks, space, self._seen)
        start, illegal = 0, np.zeros(self._count, np.bool_)
        for leaf, array in zip(unpacked(self._spaces.action).leaf_spaces, actions, strict=True):
            if leaf.is_discrete:
                chosen = array.reshape(self._count, -1) - leaf.low.reshape(-1)
                inside = (chosen >= 0) & (chosen < leaf.sizes)
                legal = np.take_along_axis(masks[: self._count], np.where(inside, chosen, 0) + leaf.starts + start, 1)
                illegal |= (inside & ~legal).any(1)
                start += sum(leaf.sizes)
        self._report("an action that its mask forbids", np.flatnonzero(illegal), None)
        return masks

    def _scan(self, problem: str, name: str, values: Array, space: Space, test: Callable[[Array], Array]) -> None:
        if len(rows := _rows_where(values, test)):
            index = int(test(values[rows[0]]).argmax())
            names = self._steps.columns.get(name) or value_names(name, space.shape)
            self._report(problem, rows, names[index], values[rows[0], index])

    def _report(self, problem: str, rows: Array, column: str | None, value: object = None) -> None:
        if len(rows):
            place = self._place(int(rows[0]), column, value)
            self._faults.append(f"{self._name} has {_counted(rows, 'row')} with {problem}. First, {place}.")
            self._faulty.append(rows)

    def _place(self, row: int, column: str | None, value: object = None) -> str:
        if self._steps.locate and row < self._count:
            return self._steps.locate(row, column)
        if row < self._count:
            episode = np.searchsorted(self._steps.starts, row, side="right") - 1
            place = f"step {row - self._steps.starts[episode]} of episode {episode}"
        else:
            place = f"the end of episode {np.flatnonzero(self._finals == row)[0]}"
        return f"{place}, where {column} is {value}" if column else place

    def _cut(self, data: Dataset) -> Dataset:
        """Leave the faulty rows out, and end an episode before each, before each gap and after each termination."""
        breaks = np.union1d(self._steps.gaps, np.setdiff1d(np.flatnonzero(data.terminated) + 1, data.starts))
        if not (self._faulty or len(breaks)):
            return data
        sound = np.ones(self._seen + 1, np.bool_)
        sound[np.concatenate([np.zeros(0, np.int64), *self._faulty])] = False
        ends = np.append(~sound[1 : self._count], True)
        ends[np.concatenate([breaks, data.starts[1:]]) - 1] = True
        finals = np.full(self._count, UNKNOWN)
        finals[data.last_rows] = np.where(sound[data.final_rows], data.final_rows, UNKNOWN)
        rows = np.flatnonzero(sound[: self._count])
        lasts = np.flatnonzero(ends[rows])
        return data.take(rows, np.diff(lasts, prepend=-1), finals[rows[lasts]])


def _rows_where(values: Array, test: Callable[[Array], Array]) -> Array:
    """Return the rows in which `test` holds for any value, a block at a time to bound the memory."""
    size, found = math.ceil(_BLOCK_VALUES / values.shape[1]), [np.zeros(0, np.int64)]
    for start in range(0, len(values), size):
        if (hits := test(values[start : start + size])).any():
            found.append(np.flatnonzero(hits.any(1)) + start)
    return np.concatenate(found)


def _not_finite(values: Array) -> Array:
    return ~np.isfinite(values)


def _beyond(values: Array, low: Array, high: Array) -> Array:
    return ((values < low) | (values > high)) & np.isfinite(values)


def _counted(rows: Array, noun: str) -> str:
    return f"{len(rows):,} {noun}{'s' * (len(rows) != 1)}"

"""Turns a table with named columns into steps: gathers its columns, orders its rows and finds its episodes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array, Shape
from msrl_core.environment import Spaces
from msrl_data.columns import ColumnFinder, Leaf
from msrl_data.config import DataConfig
from msrl_data.dataset import final_rows_after
from msrl_data.steps import GrowingArray, Steps, map_leaves
from msrl_envs_common.packing import unpacked
from msrl_evaluation.inputs import named_leaves

CHUNK_VALUES = 2**18
"""About how many values a table yields at a time."""
_PAIR = "observation", "next_observation"
_FLAGS = "terminated", "truncated"
_GAP = 1.5
"""How many usual intervals of `data.step` make a gap."""
_TIME_NAMES = "time", "timestamp", "datetime", "date"
_STEP_FORMS = "a number or an ISO time there. For other times, set for example data.time_format='%d.%m.%Y %H:%M'"


class Table:
    """Named columns of equal length.

    Attributes:
        name: What messages call it.
        shapes: The shape of one cell of each column.
        time_format: How its times are written, if not in ISO.
    """

    name: str
    shapes: Mapping[str, Shape]
    time_format: str | None = None

    def chunks(self, numbers: Sequence[str], episode: str | None, step: str | None) -> Iterator[list[Any]]:
        """Yield some rows at a time: an array for each of `numbers`, then one for `episode` and one for `step`.

        Both are float64, or None if there is no such column. `episode` has the same number for the same name, and
        `step` has times as numbers. Whatever is missing or cannot be read is NaN.
        """
        raise NotImplementedError

    def locate(self, row: int, column: str | None) -> str:
        """Say where a row is, and what it holds in `column`."""
        raise NotImplementedError

    def first_times(self, column: str) -> Array:
        """Return the start of a column, read as `chunks` reads `step`."""
        return next((chunk[-1] for chunk in self.chunks([], None, column)), np.zeros(0))

    def overfull_rows(self) -> Array:
        """Return the rows that `chunks` found to have more cells than there are columns."""
        return np.zeros(0, np.int64)

    def steps(self, config: DataConfig, spaces: Spaces | None) -> Steps:
        """Return the steps in the columns that `config` names."""
        self.time_format = config.time_format
        return _TableReader(self, config, spaces).read()


class _TableReader:
    def __init__(self, table: Table, config: DataConfig, spaces: Spaces | None) -> None:
        self._table, finder = table, ColumnFinder(table.name, table.shapes)
        forms = {}
        if spaces:
            forms = {**dict.fromkeys(_PAIR, spaces.observation), "action": unpacked(spaces.action), "mask": spaces.mask}
        self._trees = {
            name: finder.find(name, getattr(config, name), forms.get(name))
            for name in ("observation", "action", "mask", "next_observation")
        }
        self._single = {
            name: finder.find_one(name, getattr(config, name))
            for name in ("reward", "terminated", "truncated", "episode", "step")
        }
        for name in ("reward", "terminated", "truncated"):
            self._trees[name] = (column := self._single[name]) and Leaf((column,), (), (column,))
        if config.episode is not False and not any(self._single[name] for name in self._single.keys() - {"reward"}):
            raise InputError(
                f"Nothing says where the episodes of {table.name} end. Name the column that tells them apart with "
                "data.episode, or set data.episode=false if all rows are one episode."
            )
        self._leaves: dict[str, Leaf] = {
            name: leaf for field, tree in self._trees.items() if tree for name, leaf in named_leaves(tree, field)
        }
        self._stores: dict[str, GrowingArray] = {}
        self._order: Array | None = None
        self._refuse_leak()
        if config.step is None and not self._single["step"]:
            self._refuse_newest_first()

    def _refuse_leak(self) -> None:
        seen, taken = (
            [column for _, leaf in named_leaves(self._trees[field], field) for column in leaf.columns]
            for field in ("observation", "action")
        )
        if both := [column for column in taken if column in seen]:
            raise InputError(
                f"The column {both[0]!r} is in both data.action and data.observation, so a policy would learn to copy "
                "it. Take it out of data.observation. To show the previous action, add a column that holds that."
            )

    def _refuse_newest_first(self) -> None:
        used = {column for leaf in self._leaves.values() for column in leaf.columns} | {self._single["episode"]}
        for column, shape in self._table.shapes.items():
            if column.casefold() in _TIME_NAMES and not shape and column not in used:
                intervals = np.diff(self._table.first_times(column))
                if np.count_nonzero(intervals < 0) > np.count_nonzero(intervals >= 0):
                    raise InputError(
                        f"The rows of {self._table.name} run backwards in {column!r}. Set data.step={column} to sort "
                        "them, or data.step=false if they are in the order in which they happened."
                    )

    def read(self) -> Steps:
        changes, labels, regular = self._gather()
        count = len(self._stores[next(iter(self._leaves))].array)
        faults: dict[tuple[str, str | None], Array] = {}
        flags = {name: self._flag(name, count, faults) for name in _FLAGS}
        faults["more cells than the header names", None] = self._table.overfull_rows()
        ends, notes = flags["terminated"] | flags["truncated"], []
        if self._single["episode"] is None:
            changes = np.flatnonzero(np.append(True, ends[:-1]))
            labels = np.arange(len(changes))
        times = None
        if self._single["step"] and not (regular and len(np.unique(labels)) == len(labels)):
            times = np.concatenate([chunk[-1] for chunk in self._table.chunks([], None, self._single["step"])])
        if regrouped := self._sort(changes, labels, times, count):
            notes.append("The rows were not in order, and were sorted by episode and step.")
            order, changes = regrouped
            for store in self._stores.values():
                store.array = store.array[order]
            flags["terminated"], ends, times = flags["terminated"][order], ends[order], _taken(times, order)
            faults = {key: np.flatnonzero(np.isin(order, rows)) for key, rows in faults.items()}
            self._order = order
        starts = np.union1d(changes, np.append(np.flatnonzero(ends) + 1, count))
        if extra := len(starts) - 1 - len(changes):
            notes.append(
                f"An episode goes on after it was terminated or truncated, in {extra:,} places. Each begins a new one."
            )
        gaps = np.zeros(0, np.int64) if times is None else self._gaps(times, changes)
        final_rows, breaks = self._follow(starts)
        arrays = {name: self._arrays(name) for name in ("observation", "action", "reward", "mask")}
        return Steps(
            **arrays,
            terminated=flags["terminated"],
            starts=starts,
            final_rows=final_rows,
            columns={name: list(leaf.names) for name, leaf in self._leaves.items()},
            locate=self._locate,
            faults=faults,
            gaps=np.setdiff1d(np.union1d(gaps, breaks), starts),
            notes=notes,
        )

    def _gather(self) -> tuple[Array, Array, bool]:
        """Fill the stores. Return the rows at which the episode's name changes, and its name there.

        Also return whether `step` rises evenly between those rows. Only if it does not is it kept, in a second pass.
        """
        numbers = list(dict.fromkeys(column for leaf in self._leaves.values() for column in leaf.columns))
        episode, step = self._single["episode"], self._single["step"]
        changes, labels = GrowingArray((), np.int64), GrowingArray((), float)
        count, last_name, last_time, shortest, longest = 0, np.nan, np.nan, np.inf, 0.0
        for *arrays, names, times in self._table.chunks(numbers, episode, step):
            if not (rows := len(arrays[0])):
                continue
            chunk = dict(zip(numbers, arrays, strict=True))
            for name, leaf in self._leaves.items():
                self._append(name, [chunk[column].reshape(rows, -1) for column in leaf.columns])
            self._require(episode, names, count, "its episode there")
            self._require(step, times, count, _STEP_FORMS)
            changed = np.flatnonzero(names != np.append(last_name, names[:-1])) if episode else np.zeros(0, np.int64)
            if episode:
                changes.append(changed + count)
                labels.append(names[changed])
                last_name = names[-1]
            if step:
                intervals, last_time = np.delete(np.diff(times, prepend=last_time), changed), times[-1]
                shortest, longest = np.nanmin(intervals, initial=shortest), np.nanmax(intervals, initial=longest)
            count += rows
        if not count:
            raise InputError(f"{self._table.name} has no rows of data. Check that it is the right one.")
        return changes.array, labels.array, shortest > 0 and longest <= _GAP * shortest

    def _require(self, column: str | None, values: Array, first_row: int, what: str) -> None:
        if column and len(missing := np.flatnonzero(~np.isfinite(values))):
            place = self._table.locate(first_row + int(missing[0]), column)
            raise InputError(f"In {self._table.name}, {place}. Every row needs {what}.")

    def _append(self, name: str, parts: list[Array]) -> None:
        if name in _FLAGS:  # a byte each, in which 2 is neither true nor false
            parts = [np.where((parts[0] == 0) | (parts[0] == 1), parts[0], 2).astype(np.int8)]
        if name not in self._stores:
            integers = all(part.dtype.kind in "biu" for part in parts)
            dtype = np.result_type(*(part.dtype for part in parts)) if integers else np.float32
            self._stores[name] = GrowingArray(self._leaves[name].shape, dtype)
        self._stores[name].append(parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1))

    def _flag(self, name: str, count: int, faults: dict[tuple[str, str | None], Array]) -> Array:
        if name not in self._stores:
            return np.zeros(count, np.bool_)
        values = self._stores.pop(name).array
        faults["a flag that is neither true nor false", self._single[name]] = np.flatnonzero(values == 2)
        return np.asarray(values == 1)

    def _sort(self, changes: Array, labels: Array, times: Array | None, count: int) -> tuple[Array, Array] | None:
        """Return the order that makes each episode's rows follow each other, and where each then begins, if needed."""
        _, firsts, episodes = np.unique(labels, return_index=True, return_inverse=True)
        falls = times is not None and len(np.setdiff1d(np.flatnonzero(times[1:] < times[:-1]) + 1, changes))
        if len(firsts) == len(labels) and not falls:
            return None
        ranks = np.repeat(firsts[episodes], np.diff(changes, append=count))
        order = np.lexsort((ranks,) if times is None else (times, ranks))
        return order, np.flatnonzero(np.diff(ranks[order], prepend=-1))

    def _gaps(self, times: Array, changes: Array) -> Array:
        intervals = np.diff(times)
        intervals[changes[1:] - 1] = np.nan
        if len(repeats := np.flatnonzero(intervals == 0)):
            raise InputError(
                f"In {self._table.name}, {self._locate(int(repeats[0]) + 1, self._single['step'])}, as in another row "
                "of its episode. Remove the repeated row, or name a column that tells episodes apart with data.episode."
            )
        sample = intervals[:1_000_000]
        sample = sample[~np.isnan(sample)]
        usual = np.quantile(sample, 0.5, method="lower") if len(sample) else np.inf
        return np.flatnonzero(intervals > _GAP * usual) + 1

    def _follow(self, starts: Array) -> tuple[Array | None, Array]:
        """Keep the next observations that end an episode. Return their rows, and where the others are not the next."""
        breaks = np.zeros(0, np.int64)
        if not self._trees["next_observation"]:
            return None, breaks
        now, after = ({name: leaf.shape for name, leaf in named_leaves(self._trees[field], "")} for field in _PAIR)
        if now != after:
            raise InputError("data.next_observation must have a column for each of data.observation, in its order.")
        pairs = [(self._stores[_PAIR[0] + name], self._stores.pop(_PAIR[1] + name).array) for name in now]
        known = np.full(len(starts) - 1, "mask" not in self._stores)  # their masks are not known
        for store, following in pairs:
            differs = ~np.isclose(following[:-1], store.array[1:], rtol=1e-4, atol=1e-6) & np.isfinite(store.array[1:])
            breaks = np.union1d(breaks, np.flatnonzero(differs.any(tuple(range(1, differs.ndim)))) + 1)
            known &= np.isfinite(following[starts[1:] - 1]).reshape(len(known), -1).all(1)
        for store, following in pairs:
            store.append(following[starts[1:][known] - 1])
        return final_rows_after(int(starts[-1]), known), breaks

    def _arrays(self, field: str) -> Any:
        stores = (self._stores[name].array for name, _ in named_leaves(self._trees[field], field))
        return self._trees[field] and map_leaves(lambda _: next(stores), self._trees[field])

    def _locate(self, row: int, column: str | None) -> str:
        return self._table.locate(row if self._order is None else int(self._order[row]), column)


def _taken(array: Array | None, order: Array) -> Array | None:
    return None if array is None else array[order]


def describe_cell(place: str, column: str | None, value: object) -> str:
    """Return the words for what a cell holds, as `Table.locate` gives them."""
    if column is None:
        return place
    text = "" if value is None else str(value).strip()
    return f"{place}, column {column!r} " + (f"is {text[:60]!r}" if text else "is empty")

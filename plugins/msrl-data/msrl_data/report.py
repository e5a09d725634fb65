"""What `msrl check` says of a data set: its size, returns, coverage of actions and faults."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.environment import Space, Spaces
from msrl_data.dataset import Dataset
from msrl_data.reading import data_config, read_checked
from msrl_data.steps import value_names
from msrl_envs_common.packing import unpacked
from msrl_evaluation.inputs import named_leaves

_BINS, _MOST_LISTED = 10, 12


@attrs.frozen
class DataReport:
    """The findings on a data set. `spaces` is None if it cannot be read, and `summary` describes its sound steps."""

    faults: list[str]
    notes: list[str] = attrs.Factory(list)
    spaces: Spaces | None = None
    summary: list[str] = attrs.Factory(list)


def check_data(source: Any, spaces: Spaces | None) -> DataReport:
    """Return the findings on what `read_data` takes."""
    config = data_config(source, {})
    try:
        checked = read_checked(config, spaces)
    except InputError as error:
        return DataReport([str(error)])
    data = checked.data
    if not len(data):
        return DataReport(checked.faults, checked.notes)
    faults, notes = checked.faults, [*checked.notes, *_notes(data)]
    if faults and config.on_fault == "skip":
        faults, notes = [], [*(f"Skipped: {fault}" for fault in faults), *notes]
    elif faults:
        notes.append("The figures are for the valid rows, which data.on_fault=skip would train on.")
    return DataReport(faults, notes, data.spaces, list(_summary(data)))


def _summary(data: Dataset) -> Iterator[str]:
    terminated = np.count_nonzero(data.terminated)
    yield (
        f"size: {len(data):,} steps in {data.episodes:,} episodes ({terminated:,} terminated, "
        f"{data.episodes - terminated:,} cut), with {len(data.transitions()):,} transitions"
    )
    yield f"episode length: {_spread(data.lengths)}"
    yield f"return: {'no rewards were logged' if data.rewards is None else _spread(data.returns())}"
    yield from (
        f"coverage of {name}: {_coverage(values, leaf, index)}"
        for leaf_name, leaf, array in _action_leaves(data)
        for index, (name, values) in enumerate(
            zip(value_names(leaf_name, leaf.shape), array.reshape(len(data), -1).T, strict=True)
        )
    )
    yield f"fingerprint: {data.fingerprint}"


def _action_leaves(data: Dataset) -> Iterator[tuple[str, Space, Array]]:
    for (name, leaf), array in zip(
        named_leaves(unpacked(data.spaces.action), "action"), data.action_parts, strict=True
    ):
        yield name, leaf, array


def _spread(values: Array) -> str:
    least, median, greatest = np.quantile(values, [0, 0.5, 1])
    figures = {"mean": values.mean(), "deviation": values.std(), "least": least, "median": median, "greatest": greatest}
    return ", ".join(f"{name} {value:.5g}" for name, value in figures.items())


def _coverage(values: Array, space: Space, index: int) -> str:
    low, high = space.low.flat[index], space.high.flat[index]
    if space.is_discrete:
        taken, counts = np.unique(values, return_counts=True)
        order = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LISTED])
        shares = ", ".join(f"{taken[i]}: {counts[i] / len(values):.1%}" for i in order)
        never = np.setdiff1d(np.arange(low, min(high, low + len(taken) + _MOST_LISTED)), taken)[:_MOST_LISTED]
        more = ", ..." * bool(high - low > len(taken) + len(never))
        missing = f"; never {', '.join(map(str, never))}{more}" if len(never) else ""
        return f"{len(taken)} of {high - low} values ({shares}{', ...' * (len(taken) > len(order))}){missing}"
    logged = f"{values.min():.4g} to {values.max():.4g}, mean {values.mean(dtype=float):.4g}"
    if not (space.is_bounded and low < high):
        return logged
    shares = np.histogram(values, _BINS, (float(low), float(high)))[0] / len(values)
    return f"{logged}; percent in each tenth of [{low:.4g}, {high:.4g}]: {' '.join(f'{100 * s:.0f}' for s in shares)}"


def _notes(data: Dataset) -> Iterator[str]:
    if not data.terminated.any():
        yield "No episode terminates, so each counts as truncated. If the task can end, name data.terminated."
    constant = [
        name
        for (field, leaf), array in zip(
            named_leaves(data.spaces.observation, "observation"), data.observations, strict=True
        )
        if len(leaf.shape) < 2 and leaf.low.size <= 100
        for name, same in zip(value_names(field, leaf.shape), np.ravel(array.min(0) == array.max(0)), strict=True)
        if same
    ]
    if constant:
        yield f"These never change, so the data cannot show what to do when they do: {', '.join(constant)}."

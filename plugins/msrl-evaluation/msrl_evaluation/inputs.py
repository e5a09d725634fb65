"""Reads the forms in which users pass observations to a trained agent."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array, as_array
from msrl_core.environment import BaseSpace, DictSpace, Space, TupleSpace

__all__ = ["named_leaves"]


def read_observation(given: Any, space: BaseSpace, columns: Sequence[Sequence[str]]) -> tuple[tuple[Array, ...], Any]:
    """Return the leaves of one observation or a batch, and the `action_mask` that it holds or None.

    Args:
        given: A value of `space`, a list of dicts, or with `columns` a DataFrame, a Series or a dict of columns.
        columns: If the agent learned from a table, the names of the values in each leaf.
    """
    if isinstance(space, DictSpace):
        given = _dict_of_lists(given)
    is_dict = isinstance(given, Mapping)
    mask = given.get("action_mask") if is_dict else None
    keys = given.keys() if columns and hasattr(given, "keys") else ()
    labels = {label.strip(): label for label in keys if type(label) is str}
    if labels and not (is_dict and isinstance(space, DictSpace) and given.keys() >= {*space.parts}):
        wanted = [name for names in columns for name in names]
        if missing := [name for name in wanted if name not in labels]:
            raise InputError(f"The observation has no column {missing[0]!r}. The agent learned from {wanted}.")
        stacks = (np.stack([as_array(given[labels[name]]) for name in names], -1) for names in columns)
        pairs = zip(stacks, space.leaf_spaces, strict=True)
        return tuple(values.reshape(values.shape[:-1] + leaf.shape) for values, leaf in pairs), mask
    if is_dict and isinstance(space, Space):
        rows = ", with a row for each agent" if space.batch_shape else ""
        raise InputError(f"The observation is a dict. Pass an array of shape {space.shape}{rows}.")
    return space.leaves(given), mask


def named_leaves(tree: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Yield the leaves of a space, or of dicts and tuples, each with a name such as `observation.goal`."""
    parts = tree.parts if isinstance(tree, DictSpace | TupleSpace) else tree
    if isinstance(parts, Mapping | tuple):
        for key, part in parts.items() if isinstance(parts, Mapping) else enumerate(parts):
            yield from named_leaves(part, f"{name}.{key}")
    else:
        yield name, tree


def _dict_of_lists(batch: Any) -> Any:
    """Turn a list of dicts into a dict of lists, with the keys that all have. Anything else stays as it is."""
    if not (isinstance(batch, list | tuple) and batch and all(isinstance(row, Mapping) for row in batch)):
        return batch
    return {key: _dict_of_lists([row[key] for row in batch]) for key in batch[0] if all(key in row for row in batch)}

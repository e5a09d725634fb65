"""Writes a data set, as Minari or as a table."""

import itertools
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.environment import BaseSpace, DictSpace, Space, TupleSpace
from msrl_core.state.files import atomic_write
from msrl_data.dataset import UNKNOWN, Dataset
from msrl_data.minari_reader import MAIN_FILE, MASK, METADATA_FILE, OWN_KEY, hdf5_name
from msrl_data.minari_spaces import is_encoded, to_minari
from msrl_data.steps import value_names
from msrl_envs_common.packing import unpacked
from msrl_evaluation.inputs import named_leaves

_TABLES = {".csv": "FORMAT csv", ".tsv": "FORMAT csv, DELIMITER '\t'", ".parquet": "FORMAT parquet"}
_MOST_COLUMNS = 1024
_MINARI_VERSION = "0.5.0"
"""The oldest release whose layout this is. Minari refuses a version newer than its own."""


def write_data(data: Dataset, path: str | os.PathLike[str], metadata: Mapping[str, Any] | None = None) -> None:
    """Write `data` to a new path, atomically.

    A name that ends in `.csv`, `.tsv` or `.parquet` gives a table with a row for each step, and so without final
    observations. Any other gives a Minari data set, to whose metadata `metadata` is added.
    """
    path = Path(path).expanduser().absolute()
    check_destination(path, data.spaces.observation)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as draft:
            if options := _TABLES.get(path.suffix.lower()):
                _write_table(data, draft, options, path)
            else:
                _write_minari(data, draft / "data", {"dataset_id": _dataset_id(path), **(metadata or {})})
            check_destination(path)  # another process may have written it since
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error}. Choose another place, or make room.") from None


def check_destination(path: Path, observations: BaseSpace | None = None) -> None:
    """Refuse a path that holds something, or a table that would be too wide for these observations."""
    is_table = path.suffix.lower() in _TABLES
    if os.path.lexists(path) and (is_table or not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} already exists. Choose a new name, or remove it first.")
    folder = next(parent for parent in path.parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"Cannot write {path}, since {folder} is not a folder open to writing. Choose another place.")
    if is_table and observations and sum(leaf.low.size for leaf in observations.leaf_spaces) > _MOST_COLUMNS:
        raise InputError(
            f"A table takes observations of {_MOST_COLUMNS:,} values at most. Leave {path.suffix} out to write Minari."
        )


def _write_table(data: Dataset, draft: Path, options: str, path: Path) -> None:
    import pyarrow

    from msrl_data.files import connect, literal

    steps, episodes = len(data), np.repeat(np.arange(data.episodes), data.lengths)
    columns = {"episode": episodes, "step": np.arange(steps) - data.starts[episodes]}
    for field, space, arrays in (
        ("observation", data.spaces.observation, data.observations),
        ("action", unpacked(data.spaces.action), data.action_parts),
        ("mask", data.spaces.mask, (data.masks,)),
    ):
        for (name, leaf), array in zip(named_leaves(space, field), arrays, strict=True):
            if array is not None:
                columns.update(zip(value_names(name, leaf.shape), array[:steps].reshape(steps, -1).T, strict=True))
    if data.rewards is not None:
        columns["reward"] = data.rewards
    columns |= {"terminated": data.terminated, "truncated": _truncated(data)}
    with connect(f"Cannot write {path}", "Choose another place, or make room.") as connection:
        connection.register("steps", pyarrow.table(columns))
        connection.execute(f"COPY steps TO {literal(str(draft))} ({options})")


def _truncated(data: Dataset) -> Array:
    truncated = np.zeros(len(data), np.bool_)
    truncated[data.last_rows] = ~data.terminated[data.last_rows]
    return truncated


def _write_minari(data: Dataset, folder: Path, metadata: Mapping[str, Any]) -> None:
    import h5py

    from msrl_data.hdf5 import EpisodeWriter

    folder.mkdir(parents=True)
    seen = list(zip(_leaves(("observations",), data.spaces.observation), data.observations, strict=True))
    if data.spaces.mask is not None and data.masks is not None:
        seen.append((("infos/" + MASK, data.spaces.mask), data.masks))
    taken = list(zip(_leaves(("actions",), unpacked(data.spaces.action)), data.action_parts, strict=True))
    rewards = np.zeros(len(data), np.float32) if data.rewards is None else data.rewards
    outcomes = {"rewards": rewards, "terminations": data.terminated, "truncations": _truncated(data)}
    finals = data.next_rows(data.last_rows)
    with h5py.File(folder / MAIN_FILE, "w", track_order=True) as file:
        writer = EpisodeWriter(file)
        for number, (start, end) in enumerate(itertools.pairwise(data.starts.tolist())):
            writer.begin(number, end - start)
            for rows, leaves in ((np.append(np.arange(start, end), finals[number]), seen), (slice(start, end), taken)):
                for (name, space), array in leaves:
                    if is_encoded(space):
                        writer.add_pictures(name, array[rows])
                    else:
                        is_category = space.np_dtype == np.int32 and space.is_discrete
                        writer.add(name, array[rows].astype(np.int64 if is_category else array.dtype))
            for name, array in outcomes.items():
                writer.add(name, array[start:end])
    own = {
        "spaces": data.spaces.to_json(),
        "has_rewards": data.rewards is not None,
        "without_final_observation": np.flatnonzero(data.final_rows == UNKNOWN).tolist(),
    }
    described = {
        "total_episodes": data.episodes,
        "total_steps": len(data),
        "data_format": "hdf5",
        "observation_space": json.dumps(to_minari(data.spaces.observation)),
        "action_space": json.dumps(to_minari(unpacked(data.spaces.action))),
        "minari_version": _MINARI_VERSION,
        "dataset_size": round((folder / MAIN_FILE).stat().st_size / 1e6, 1),
    }
    (folder / METADATA_FILE).write_text(json.dumps({**metadata, **described, OWN_KEY: own}), "utf-8")


def _leaves(key: tuple[str | int, ...], space: BaseSpace) -> Iterator[tuple[str, Space]]:
    if isinstance(space, DictSpace | TupleSpace):
        for name, part in space.parts.items():
            yield from _leaves((*key, name), part)
    else:
        yield hdf5_name(key), space.leaf_spaces[0]


def _dataset_id(path: Path) -> str:
    name = re.sub(r"[^-\w]", "_", path.name)
    return name if re.fullmatch(r".+-v\d+", name) else f"{name}-v0"

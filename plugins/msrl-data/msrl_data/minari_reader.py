"""Reads Minari data sets. Their `env_spec` names code to import, so it is never looked at."""

import functools
import io
import json
import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array, Shape
from msrl_core.environment import BaseSpace, DictSpace, Space, Spaces, TupleSpace
from msrl_data.config import DataConfig
from msrl_data.dataset import episode_starts, final_rows_after
from msrl_data.minari_spaces import from_minari
from msrl_data.steps import GrowingArray, Steps, map_leaves
from msrl_envs_common.packing import unpacked

MAIN_FILE, METADATA_FILE, MASK = "main_data.hdf5", "metadata.json", "action_mask"
OWN_KEY = "msrl"
"""Under this key, the metadata holds what Minari has no place for."""
_EPISODES_PER_OPENING = 256
"""HDF5 holds about 25 kB for each episode that it has read, until the file is closed."""

_Key = tuple[str | int, ...]
_Episode = Callable[[_Key], Any]
"""Returns an episode's array at a path such as `("observations", "goal")`, or None."""


def read_minari(path: Path, config: DataConfig, spaces: Spaces | None) -> Steps:
    """Return the steps of the data set in `path`, or in its folder `data`."""
    folder = path if (path / METADATA_FILE).is_file() else path / "data"
    try:
        metadata = json.loads((folder / METADATA_FILE).read_bytes())
        declared = _declared_spaces(metadata)
        if (layout := declared or spaces) is None:
            raise InputError(f"{path} does not state its spaces. Name the environment that it came from.")
        return attrs.evolve(_steps(folder, metadata, layout, spaces or layout), spaces=declared)
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, AttributeError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(f"Cannot read {path} as a Minari data set: {cause}. Copy or record it again.") from None


def _declared_spaces(metadata: Mapping[str, Any]) -> Spaces | None:
    if OWN_KEY in metadata:
        return Spaces.from_json(metadata[OWN_KEY]["spaces"])
    if not {"observation_space", "action_space"} <= metadata.keys():
        return None
    observation = from_minari(json.loads(metadata["observation_space"]), action=False)
    action: Any = from_minari(json.loads(metadata["action_space"]), action=True)
    parts = dict(observation.parts) if isinstance(observation, DictSpace) else {}
    if len(parts) > 1 and isinstance(mask := parts.pop(MASK, None), Space):
        return Spaces(DictSpace(parts), action, mask=Space(math.prod(mask.shape), np.bool_))
    return Spaces(observation, action)


class _Field:
    """One leaf of every episode, end to end. With `finals`, an episode's last row is kept apart."""

    def __init__(self, key: _Key, space: Space, *, finals: bool) -> None:
        self.key, self._space, self._has_finals = key, space, finals
        self._stores: list[GrowingArray] = []

    def add(self, episode: _Episode, number: int, steps: int, keep_final: bool) -> None:
        name = f"{'/'.join(map(str, self.key))} of episode {number}"
        if (values := episode(self.key)) is None:
            raise KeyError(name)
        if len(values) != steps + self._has_finals:
            raise ValueError(f"{name} has {len(values)} rows for {steps} steps")
        shape = self._space.shape
        if values.dtype.kind == "O" and hasattr(self._space, "encode"):
            values = self._space.encode([text.decode() if isinstance(text, bytes) else text for text in values])
        elif len(shape) > 1 and values.dtype in (np.uint8, object) and values[:1].size != math.prod(shape):
            values = np.stack([_decoded(frame, shape) for frame in values])
        if not self._stores:
            dtype = np.float32 if values.dtype.kind == "f" else values.dtype
            self._stores = [GrowingArray(shape, dtype), GrowingArray(shape, dtype)]
        if values.dtype.kind == "f" and self._stores[0].array.dtype.kind != "f":  # rewards that began as integers
            for store in self._stores:
                store.array = store.array.astype(np.float32)
        self._stores[0].append(values[:steps])
        if self._has_finals and keep_final:
            self._stores[1].append(values[steps:])

    def finish(self) -> Array:
        self._stores[0].append(self._stores[1].array)
        return self._stores[0].array


def _decoded(frame: Any, shape: Shape) -> Array:
    from PIL import Image

    return np.asarray(Image.open(io.BytesIO(bytes(frame)), formats=("JPEG", "PNG"))).reshape(shape)


def _steps(folder: Path, metadata: Mapping[str, Any], layout: Spaces, wanted: Spaces) -> Steps:
    fields: list[_Field] = []

    def tree(key: _Key, space: BaseSpace, finals: bool) -> Any:
        if isinstance(space, DictSpace | TupleSpace):
            parts = {name: tree((*key, name), part, finals) for name, part in space.parts.items()}
            return parts if isinstance(space, DictSpace) else tuple(parts.values())
        assert isinstance(space, Space)
        fields.append(_Field(key, space, finals=finals))
        return fields[-1]

    own, scalar = metadata.get(OWN_KEY, {}), Space((), np.float32)
    trees = {
        "observation": tree(("observations",), layout.observation, True),
        "action": tree(("actions",), unpacked(layout.action), False),
    }
    if own.get("has_rewards", True):
        trees["reward"] = tree(("rewards",), scalar, False)
    lengths, known, without_final = [], [], set(own.get("without_final_observation", ()))
    terminated = GrowingArray((), np.bool_)
    read = _hdf5_episodes if metadata.get("data_format", "hdf5") == "hdf5" else _arrow_episodes
    for number, episode in enumerate(read(folder, metadata)):
        if not number and wanted.mask is not None:
            for key in (("observations", MASK), ("infos", MASK)):
                if "mask" not in trees and episode(key) is not None:
                    trees["mask"] = tree(key, wanted.mask, True)
        if steps := len(ends := episode(("terminations",))):
            terminated.append(ends)
            lengths.append(steps)
            known.append(number not in without_final)
            for field in fields:
                field.add(episode, number, steps, known[-1])
    if not lengths:
        raise ValueError("it has no episodes")
    arrays = map_leaves(_Field.finish, trees) | {"terminated": terminated.array}
    return Steps(**arrays, starts=episode_starts(lengths), final_rows=final_rows_after(sum(lengths), np.array(known)))


def hdf5_name(key: _Key) -> str:
    """Return the path within an episode's group."""
    return "/".join(f"_index_{part}" if isinstance(part, int) else part for part in key)


def _hdf5_episodes(folder: Path, metadata: Mapping[str, Any]) -> Iterator[_Episode]:
    """Use h5py's low level, since its objects cost more than reading a short episode does."""
    import h5py

    def read(group: Any, key: _Key) -> Any:
        try:
            stored = h5py.h5d.open(group, hdf5_name(key).encode())
        except (KeyError, ValueError):
            return None
        values = np.empty(stored.shape, stored.dtype)
        stored.read(h5py.h5s.ALL, h5py.h5s.ALL, values)
        return values

    numbers = range(metadata["total_episodes"])
    for first in numbers[::_EPISODES_PER_OPENING]:
        with h5py.File(folder / MAIN_FILE, "r") as file:
            for number in numbers[first : first + _EPISODES_PER_OPENING]:
                yield functools.partial(read, h5py.h5g.open(file.id, f"episode_{number}".encode()))


def _arrow_episodes(folder: Path, metadata: Mapping[str, Any]) -> Iterator[_Episode]:
    """Each episode is a table whose last row has only an observation."""
    from pyarrow import dataset, types

    for number in range(metadata["total_episodes"]):
        files = sorted(map(str, (folder / str(number)).glob("part-*")))
        table = dataset.dataset(files, format=metadata["data_format"]).to_table()

        def read(key: _Key, table: Any = table) -> Any:
            if key[0] not in table.column_names:
                return None
            values = table[key[0]].combine_chunks()
            for part in map(str, key[1:]):
                if not types.is_struct(values.type) or values.type.get_field_index(part) < 0:
                    return None
                values = values.field(part)
            rows = len(values)
            if hasattr(values, "flatten"):
                array = values.flatten().to_numpy(zero_copy_only=False).reshape(rows, -1)
            else:
                array = values.to_numpy(zero_copy_only=False)
            return array if key[0] in ("observations", "infos") else array[:-1]

        yield read

"""Writes Minari's episodes through h5py's low-level API. Its objects cost more than a short episode's data does."""

import functools
import io
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5p, h5s, h5t

from msrl_core.arrays import Array


class EpisodeWriter:
    """Adds a group for each episode to an open HDF5 file, and arrays to the newest group."""

    def __init__(self, file: h5py.File) -> None:
        self._file, self._scalar = file.id, h5s.create(h5s.SCALAR)
        self._type, self._shape = functools.cache(h5t.py_create), functools.lru_cache(64)(h5s.create_simple)
        self._links, self._groups, self._layout = map(
            h5p.create, (h5p.LINK_CREATE, h5p.GROUP_CREATE, h5p.DATASET_CREATE)
        )
        self._links.set_create_intermediate_group(True)
        self._links.set_char_encoding(h5t.CSET_UTF8)
        self._groups.set_obj_track_times(False)
        self._layout.set_obj_track_times(False)

    def begin(self, number: int, steps: int) -> None:
        """Begin an episode."""
        self._group: Any = h5g.create(self._file, b"episode_%d" % number, gcpl=self._groups)
        h5g.create(self._group, b"infos", gcpl=self._groups)
        for name, value in ((b"id", number), (b"total_steps", steps)):
            attribute = h5a.create(self._group, name, h5t.NATIVE_INT64, self._scalar)
            attribute.write(np.array(value, np.int64), h5t.NATIVE_INT64)

    def add(self, name: str, array: Array) -> None:
        """Store an array at a path within the episode."""
        kind, shape = self._type(array.dtype), self._shape(array.shape)
        stored = h5d.create(self._group, name.encode(), kind, shape, self._layout, self._links)
        stored.write(h5s.ALL, h5s.ALL, np.ascontiguousarray(array), kind)

    def add_pictures(self, name: str, frames: Array) -> None:
        """Store frames as PNG. Minari writes JPEG, which is lossy, but it reads whatever Pillow does."""
        from PIL import Image

        pictures = h5py.Group(self._group).create_dataset(name, (len(frames),), h5py.vlen_dtype(np.uint8))
        for index, frame in enumerate(frames):
            Image.fromarray(frame).save(buffer := io.BytesIO(), "PNG", compress_level=1)
            pictures[index] = np.frombuffer(buffer.getvalue(), np.uint8)

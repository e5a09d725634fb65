"""Converts spaces to and from the JSON in a Minari data set's metadata."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_core.environment import BaseSpace, DictSpace, Space, TupleSpace
from msrl_core.environment.space import space_from_json

_TEXT_FEATURES = 256
_LEAST_IMAGE_SIDE = 32


def from_minari(space: Mapping[str, Any], *, action: bool) -> BaseSpace:
    """Return the space that msrl's adapter would give a Gymnasium environment with this one."""
    kind = space["type"]
    if kind == "Dict":
        return DictSpace({key: from_minari(part, action=action) for key, part in space["subspaces"].items()})
    if kind == "Tuple":
        return TupleSpace(from_minari(part, action=action) for part in space["subspaces"])
    if kind == "Text":
        return space_from_json({"text": _TEXT_FEATURES})
    if kind == "MultiBinary":
        return Space(space["n"], np.int32, 0, 2)
    if kind in ("Discrete", "MultiDiscrete"):
        counts, low = np.array(space["n" if kind == "Discrete" else "nvec"]), np.array(space.get("start", 0))
        return Space(counts.shape, np.int32, low, low + counts)
    if kind != "Box":
        raise ValueError(f"a space of type {kind!r} is not supported")
    dtype, low, high = np.dtype(space["dtype"]), np.array(space["low"]), np.array(space["high"])
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return Space(space["shape"], np.float32, low.astype(np.float32), high.astype(np.float32))
    if action:
        return Space(space["shape"], np.int32, low, high + 1)
    narrow = dtype.itemsize > 4 and max(-float(low.min()), high.max()) < 2**31
    return Space(space["shape"], np.int32 if narrow else dtype, low, high, discrete=False)


def to_minari(space: BaseSpace) -> dict[str, Any]:
    """Return what Minari reads as the Gymnasium space with the same values."""
    if isinstance(space, DictSpace):
        return {"type": "Dict", "subspaces": {key: to_minari(part) for key, part in space.parts.items()}}
    if isinstance(space, TupleSpace):
        return {"type": "Tuple", "subspaces": [to_minari(part) for part in space.parts.values()]}
    assert isinstance(space, Space)
    low, high = space.low.tolist(), space.high.tolist()
    if space.is_discrete and not space.shape:
        return {"type": "Discrete", "dtype": "int64", "start": low, "n": high - low}
    if space.is_discrete:
        return {"type": "MultiDiscrete", "dtype": "int64", "start": low, "nvec": (space.high - space.low).tolist()}
    # Minari would decode these as pictures, but no picture format holds that many channels.
    dtype = "uint16" if _is_image(space) and not is_encoded(space) else space.np_dtype.name
    return {"type": "Box", "dtype": dtype, "shape": list(space.shape), "low": low, "high": high}


def is_encoded(space: Space) -> bool:
    """Return whether the values of `space` are written as picture files, as Minari expects of images."""
    return _is_image(space) and space.shape[2:] in ((), (2,), (3,), (4,))


def _is_image(space: Space) -> bool:
    large = len(space.shape) in (2, 3) and min(space.shape[:2]) >= _LEAST_IMAGE_SIDE
    return bool(large and space.np_dtype == np.uint8 and np.all(space.low == 0) and np.all(space.high == 255))

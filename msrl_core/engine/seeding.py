"""Seeds the initial weights of networks."""

import importlib
import random
from typing import Any

import numpy as np


class _Seed(int):
    """A seed that can be told, by identity, from an equal one given to `ms.set_seed` later."""


def seed_weights(seed: int) -> None:
    """Seed the initial weights of the networks built from now on, without changing the global generators.

    MindSpore's initialisers take their seeds from NumPy's global generator, which `ms.set_seed` resets. Here they
    get a generator of their own, until someone calls `ms.set_seed`.
    """
    import mindspore as ms

    ours, private = _Seed(seed % 2**32), np.random.default_rng(seed)
    numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
    ms.set_seed(ours)
    np.random.set_state(numpy_state)  # noqa: NPY002
    random.setstate(python_state)

    def draw_seed() -> Any:
        draw: Any = private.integers if ms.get_seed() is ours else np.random.randint
        return draw(1, 2**63, dtype=np.int64)

    _initializers()["_numpy_seed"] = draw_seed


def next_seed() -> int:
    """Draw a seed where MindSpore's initialisers do, so that it follows `seed_weights` and `ms.set_seed` alike."""
    return int(_initializers()["_numpy_seed"]())


def _initializers() -> dict[str, Any]:
    return vars(importlib.import_module("mindspore.common.initializer"))

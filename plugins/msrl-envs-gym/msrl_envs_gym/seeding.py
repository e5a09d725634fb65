"""Seeds a task's generators without passing a seed to its `reset`, which may take one as a sign to start over."""

import random
from collections.abc import Iterable
from typing import Any

import numpy as np

from msrl_core.environment.randomness import reseed_generators

_KINDS = (np.random.Generator, np.random.RandomState, random.Random)


def seed_generators(layers: Iterable[Any], seed: int) -> None:
    """Seed the generators that are attributes of the task or of its wrappers, given from the outermost in.

    It looks no deeper, since it runs for every episode and a task may hold much data.
    """
    held = (value for layer in reversed(list(layers)) for value in getattr(layer, "__dict__", {}).values())
    reseed_generators([value for value in held if isinstance(value, _KINDS)], seed)

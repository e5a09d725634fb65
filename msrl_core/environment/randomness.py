"""Seeds the generators that an environment holds but does not seed itself."""

import random
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_core.environment.space import BaseSpace
from msrl_core.seeding import derive_seed

_DEPTH = 4
_SKIPPED = (types.ModuleType, BaseSpace, float, int, str)


def reseed_generators(holder: Any, seed: int | None) -> None:
    """Seed in place each generator of NumPy's or Python's among the attributes of `holder`, and among theirs.

    The first becomes what `default_rng(seed)`, `RandomState(seed)` or `Random(seed)` would be.
    """
    found: dict[int, Any] = {}
    _visit(holder, found, _DEPTH)
    kinds = (np.random.Generator, np.random.RandomState, random.Random)
    for index, generator in enumerate(each for each in found.values() if isinstance(each, kinds)):
        own = derive_seed(seed, f"generator {index}") if index else seed
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)(own).state
        else:
            generator.seed(own and own % 2**32)


def _visit(value: Any, found: dict[int, Any], depth: int) -> None:
    if id(value) in found or callable(value) or isinstance(value, _SKIPPED):
        return
    found[id(value)] = value
    members = value if isinstance(value, list | tuple | Mapping) else getattr(value, "__dict__", ())
    for member in (members.values() if isinstance(members, Mapping) else members) if depth else ():
        _visit(member, found, depth - 1)

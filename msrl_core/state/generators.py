"""The state of a random generator, as JSON data."""

import random
from typing import Any

import numpy as np

__all__ = ["GENERATORS", "generator_state", "set_generator_state"]


def generator_state(generator: Any) -> Any:
    """Return the state of one of `GENERATORS` as JSON data."""
    if isinstance(generator, random.Random):
        return _listed(generator.getstate())
    if isinstance(generator, np.random.RandomState):
        return _listed(generator.get_state(legacy=False))
    return _listed(getattr(generator, "bit_generator", generator).state)


def set_generator_state(generator: Any, state: Any) -> None:
    """Restore `generator` to a state that `generator_state` returned."""
    if isinstance(generator, random.Random):
        generator.setstate((state[0], tuple(state[1]), state[2]))
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        getattr(generator, "bit_generator", generator).state = state


def _listed(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _listed(member) for key, member in state.items()}
    if isinstance(state, tuple):
        return [_listed(member) for member in state]
    return state.tolist() if isinstance(state, np.ndarray) else state


GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)

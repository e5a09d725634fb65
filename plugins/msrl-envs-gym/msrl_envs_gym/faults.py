"""Finds the faults that converting Gymnasium's values to msrl's would hide."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces


def observation_faults(space: Any, value: Any, name: str = "The observation") -> Iterator[str]:
    """Yield the parts of `value` that `space` does not declare."""
    if isinstance(space, spaces.Dict):
        for key in value:
            if key in space.spaces:
                yield from observation_faults(space[key], value[key], f"{name}[{key!r}]")
            else:
                yield f"{name} has the key {key!r}, which its space lacks, so no agent sees it. Add it to the space."
    elif isinstance(space, spaces.Tuple):
        if len(value) > len(space):
            yield f"{name} has {len(value)} parts, but its space has {len(space)}. Add the others to the space."
        for index, part, member in zip(itertools.count(), space.spaces, value):
            yield from observation_faults(part, member, f"{name}[{index}]")


def step_faults(terminated: Any, truncated: Any) -> Iterator[str]:
    """Yield what is wrong with the flags of a step."""
    for name, flag in (("terminated", terminated), ("truncated", truncated)):
        if np.size(flag) != 1 or flag not in (False, True):
            yield f"`step` gives a {type(flag).__name__} as `{name}`. Return True or False."

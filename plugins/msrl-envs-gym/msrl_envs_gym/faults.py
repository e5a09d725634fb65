"""Finds the faults that converting Gymnasium's values to msrl's would hide."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from msrl_core import InputError
from msrl_core.arrays import Array

_STEPS = 200
_FAR_FROM_ZERO = 1e4
"""Below this, one feature that float32 holds constant is taken for a constant, as of a body at rest."""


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


class PrecisionCheck:
    """Finds values whose differences float32, in which agents compute, would round away.

    It collects the observations and rewards of the first steps, as the environment gave them, and then judges them.
    """

    def __init__(self) -> None:
        self._seen: dict[str, list[Array]] = {}
        self._steps = 0

    def add(self, observation: Any, reward: Any) -> "PrecisionCheck | None":
        """Take in a step. Return this check while it needs more, and then None."""
        for name, value in (*_wide_leaves(observation, "observation"), *_wide_leaves(reward, "reward")):
            self._seen.setdefault(name, []).append(value)
        self._steps += 1
        if self._steps < _STEPS:
            return self
        for name, values in self._seen.items():
            if len({value.size for value in values}) == 1:
                _judge(name, np.stack(values))
        return None


def _wide_leaves(value: Any, name: str) -> Iterator[tuple[str, Array]]:
    if isinstance(value, Mapping | tuple):
        for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _wide_leaves(part, f"{name}[{key!r}]")
    elif (array := np.asarray(value)).dtype in (np.float64, np.int64, np.int32) and array.size <= 10_000:
        yield name, array.astype(np.float64).ravel()


def _judge(name: str, values: Array) -> None:
    with np.errstate(all="ignore"):
        spread, size = np.ptp(values, axis=0), np.abs(values).max(0)
        varies = spread > 1e-13 * size
        lost = varies & (np.abs(values.astype(np.float32) - values).max(0) > spread / 8)
    if lost.any() and (lost[varies].all() or (size[lost] > _FAR_FROM_ZERO).any()):
        index = np.flatnonzero(lost)[size[lost].argmax()]
        where = f"[{index}]" if values.shape[1] > 1 else ""
        raise InputError(
            f"The environment's {name}{where} varies by only {spread[index]:.3g} around {values[0, index]:.10g}, which "
            "is lost in the float32 that agents compute in. Subtract its offset or change its unit, for example with "
            "Gymnasium's TransformObservation or TransformReward."
        )

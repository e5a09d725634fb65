"""Keeps scheduled settings up to date as training progresses."""

import numpy as np

from msrl_core import Linear, Schedule, value_at
from msrl_core.arrays import Array
from msrl_core.progress import Progress

__all__ = ["Schedules"]


class Schedules:
    """Scheduled settings as arrays, which compiled functions take as inputs."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._moving: list[tuple[Linear, Array]] = []

    def add(self, schedule: Schedule, into: Array | None = None) -> Array:
        """Return a scalar array, or `into`, that `follow` keeps at the schedule's value."""
        array = np.zeros((), np.float32) if into is None else into
        array[...] = value_at(schedule, 0)
        if isinstance(schedule, Linear):
            self._moving.append((schedule, array))
        return array

    def follow(self) -> None:
        """Set each array to its schedule's value at the current point of the budget."""
        for schedule, array in self._moving:
            array[...] = value_at(schedule, self._progress.done)

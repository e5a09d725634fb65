"""Things that follow a run's progress."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_core.arrays import Array
from msrl_core.config.schedule import Linear, Schedule, value_at
from msrl_core.progress import Progress
from msrl_core.state import State, Stateful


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
        """Set each array for the share of the budget that is now used."""
        for schedule, array in self._moving:
            array[...] = value_at(schedule, self._progress.done)


class Every(Stateful):
    """Tells when a counter has passed another multiple of `period`. The first time always counts."""

    def __init__(self, period: int) -> None:
        self._period, self._next = period, 0

    def due(self, count: int) -> bool:
        """Return whether `count` has passed a multiple since this last returned True."""
        if count < self._next:
            return False
        self._next = (count // self._period + 1) * self._period
        return True

    def state_parts(self) -> Mapping[str, Any]:
        return {"next": np.array(self._next)}

    def restore_state(self, state: State) -> None:
        self._next = int(state["next"])

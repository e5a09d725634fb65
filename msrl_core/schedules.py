"""Periodic events in training, such as the update of a target network."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_core.state import State, Stateful

__all__ = ["Every"]


class Every(Stateful):
    """Tells when a counter has passed another multiple of `period`. The first time always counts."""

    def __init__(self, period: int) -> None:
        self._period, self._next = period, 0

    def due(self, count: int) -> bool:
        """Return whether `count` has passed a multiple of `period` since this last returned True."""
        if count < self._next:
            return False
        self._next = (count // self._period + 1) * self._period
        return True

    def state_parts(self) -> Mapping[str, Any]:
        return {"next": np.array(self._next)}

    def restore_state(self, state: State) -> None:
        self._next = int(state["next"])

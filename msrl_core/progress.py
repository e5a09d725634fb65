"""The counters and the budget of a run."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from msrl_core.state import State, Stateful

__all__ = ["Episode", "Progress"]


class Episode(NamedTuple):
    """A finished episode. `step` is the run's step count when it ended, and `info` its last step's."""

    step: int
    total_reward: float
    length: int
    info: Mapping[str, Any]


class Progress(Stateful):
    """The counts of steps, episodes and updates, shared by the actor, learner, trainer and callbacks.

    Attributes:
        until: The step count at which the current iteration must end. Collect while `steps < until`.
        episodes_until: The count of episodes that ends it too, or None.
        defers_stop: Whether `stop` leaves `until` to a deployment, whose processes must all stop at one step.
        finished: The episodes that have not been reported to callbacks yet.
    """

    def __init__(self) -> None:
        self.steps = self.episodes = self.updates = 0
        self.max_steps: int | None = None
        self.max_episodes: int | None = None
        self.until: float = math.inf
        self.episodes_until: int | None = None
        self.stopped = self.defers_stop = False
        self.finished: list[Episode] = []
        self._periods, self._episode_periods = set[int](), set[int]()

    def set_budget(self, steps: int | None, episodes: int | None) -> None:
        """Set the totals at which training ends."""
        self.max_steps, self.max_episodes, self.stopped = steps, episodes, False
        self.episodes_until = episodes

    @property
    def counts(self) -> tuple[int, int, int]:
        """The steps, episodes and updates so far."""
        return self.steps, self.episodes, self.updates

    @property
    def done(self) -> float:
        """The fraction of the budget that has been used, which schedules follow."""
        if self.max_steps:
            return self.steps / self.max_steps
        return self.episodes / self.max_episodes if self.max_episodes else 1.0

    def pause_every(self, steps: int) -> None:
        """End an iteration at each multiple of `steps`, so that callbacks run there."""
        self._periods.add(steps)

    def pause_every_episodes(self, episodes: int) -> None:
        """End an iteration at each multiple of `episodes` episodes."""
        self._episode_periods.add(episodes)

    def begin_iteration(self) -> bool:
        """Set `until` for the next iteration, or return False if there is to be none."""
        pauses = [(self.steps // period + 1) * period for period in self._periods]
        self.until = min([self.max_steps or math.inf, *pauses])
        if self._episode_periods:
            pauses = [(self.episodes // period + 1) * period for period in self._episode_periods]
            self.episodes_until = min([*pauses, self.max_episodes] if self.max_episodes else pauses)
        return not self.stopped and self.done < 1

    def finish(self, *episodes: Episode) -> None:
        """Record finished episodes, and end the iteration if they reach the budget or a pause."""
        self.finished += episodes
        self.episodes += len(episodes)
        if self.episodes_until and self.episodes >= self.episodes_until:
            self.until = 0

    def stop(self) -> None:
        """End training after the current step. It is safe to call from a signal handler."""
        self.stopped = True
        if not self.defers_stop:
            self.until = 0

    def save_state(self) -> State:
        return {"counts": np.array(self.counts, np.int64)}

    def restore_state(self, state: State) -> None:
        self.steps, self.episodes, self.updates = state["counts"].tolist()

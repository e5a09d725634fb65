"""Remote actors. Their steps are played back to the learner's own actor, which stores and counts them as its own.

So buffers, normalisers, logs and the algorithm's trainer see what they would in one process.
"""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

from msrl_core import InputError
from msrl_core.agent import Actor
from msrl_core.arrays import Array
from msrl_core.core import MSRL
from msrl_core.environment import Step
from msrl_core.state import State
from msrl_deploy_ray.batch import RemoteBatch
from msrl_deploy_ray.jobs import Acting
from msrl_deploy_ray.messages import End, Fields, Order, policy_rows


class PlayedBatch(RemoteBatch):
    """`advance` shows the next recorded step, action included. Only an episode's last step has its `info`.

    Attributes:
        steps: Those yet to be shown, each with the episodes that it ends.
    """

    job = Acting
    sent = ("collect_environment", "policy_and_network", "actor", "seed", "log_info")

    def open(self, workers: Any, alg_config: Mapping[str, Any], shares: Sequence[range]) -> None:
        super().open(workers, alg_config, shares)
        self.steps = collections.deque[tuple[Array, list[End]]]()
        self._ended: list[End] = []

    def queue(self, steps: Array, ends: Sequence[End]) -> None:
        """Add steps to be shown."""
        by_step: list[list[End]] = [[] for _ in steps]
        for end in ends:
            by_step[end.step].append(end)
        self.steps.extend(zip(steps, by_step, strict=True))

    def advance(self) -> None:
        if not self.steps:
            raise InputError("Remote actors step these copies. Act through msrl.agent_act, or choose another deploy.")
        for end in self._ended:
            self.result.info[end.copy] = {}
        step, self._ended = self.steps.popleft()
        self.fields.step.write(step.data)
        for end in self._ended:
            self.result.info[end.copy] = end.info
            self.fields.final.write_share(range(end.copy, end.copy + 1), end.final)

    def restart(self) -> None:
        self.steps.clear()
        super().restart()


class PlaybackActor(Actor):
    """Stands in for the algorithm's actor. A subclass fetches steps whenever those at hand have been played."""

    def __init__(self, msrl: MSRL) -> None:
        self.msrl, self.own, self.env = msrl, msrl.actors, msrl.collect_environment
        self.experiences = self.own.experiences
        self.own.stop_choosing()
        self.env.fields = Fields(self.env, self.own.decided)

    def fetch(self, phase: int) -> None:
        """Queue at least one step in the batch."""
        raise NotImplementedError

    def act(self, phase: int, params: Any = None) -> Step:
        if not self.env.steps:
            with self.env.marking_failure():
                self.fetch(phase)
        return self.own.act(phase)

    def get_action(self, phase: int, params: Any = None) -> Any:
        raise InputError("Remote actors choose and step together. Call agent_act, or choose another deploy.")

    def order(self, phase: int, steps: int) -> Order:
        """Return the order to act for that many steps from now."""
        progress = self.msrl.progress
        return Order(phase, steps, (progress.steps, progress.episodes), (progress.max_steps, progress.max_episodes))

    def weights(self) -> bytes:
        """Return the weights and normalisers as they are now."""
        return policy_rows(self.msrl.tracker.policy_parts()).read()

    def save_state(self) -> State:
        return self.own.save_state()

    def restore_state(self, state: State) -> None:
        self.own.restore_state(state)

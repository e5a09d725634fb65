"""Asynchronous actors: each goes on acting while the learner stores and learns from what another has sent."""

from collections.abc import Callable, Sequence
from typing import Any

from msrl_core.core import MSRL
from msrl_core.seeding import derive_seed
from msrl_core.state import State
from msrl_deploy_ray.messages import Recording
from msrl_deploy_ray.playback import PlaybackActor, PlayedBatch
from msrl_deploy_ray.workers import LOST


class AsyncBatch(PlayedBatch):
    """One worker's copies at a time. The workers are always ahead of it, so a checkpoint cannot hold them."""

    def show(self, views: Sequence[bytes]) -> None:
        self.fields.view.write(views[0])

    def save_state(self) -> State:
        return {}


class AsyncActor(PlaybackActor):
    """Keeps one order out with each worker, and plays their recordings in the order in which they are ready.

    A worker gets its next order when its last is taken up, so the algorithm's ratio of updates to steps holds.

    Args:
        chunk: The steps in an order, or None for those of a whole rollout.
    """

    _playing: int | None
    _resume_new: Callable[[], None]

    def __init__(self, msrl: MSRL, chunk: int | None) -> None:
        super().__init__(msrl)
        self._rollouts = [] if chunk else self.experiences
        self._chunk = chunk or self.experiences[0].room()
        self._forget_orders()

    def fetch(self, phase: int) -> None:
        if self._rollouts and (room := self._rollouts[0].room()) < self._chunk and not self._orders:
            self._send(0, phase, room)  # a run that resumes within a rollout finishes that first
        else:
            for index in sorted({*range(len(self.env.shares))} - {*self._orders.values()}):
                self._send(index, phase, self._chunk)
        index, recording = self._next(phase)
        if index != self._playing:
            resume = self.own.suspend_episodes()
            if self._playing is not None:
                self._suspended[self._playing] = resume
            self._suspended.pop(index, self._resume_new)()
            self._playing = index
        self.env.fields.view.write(recording.first)
        self.env.queue(self.env.fields.step.merge([range(self.env.number)], [recording.steps]), recording.ends)

    def restore_state(self, state: State) -> None:
        super().restore_state(state)
        self._forget_orders()

    def _next(self, phase: int) -> tuple[int, Recording]:
        while True:
            ready = self.env.workers.first_ready(self._orders)
            index = self._orders.pop(ready)
            recording = self.env.workers.answer(index, "play", ready)
            if recording is LOST:
                self.env.workers.call_with_retry(index, "restart", derive_seed(None, ""))
                self._suspended.pop(index, None)
                self._playing = None if index == self._playing else self._playing
            for rollout in self._rollouts:
                rollout.policy_lag = self.msrl.progress.updates - self._sent_at[index]
            self._send(index, phase, self._rollouts[0].room() if self._rollouts and recording is LOST else self._chunk)
            if recording is not LOST:
                return index, recording

    def _send(self, index: int, phase: int, steps: int) -> None:
        self._orders[self.env.workers.ask(index, "play", self.order(phase, steps), self.weights())] = index
        self._sent_at[index] = self.msrl.progress.updates

    def _forget_orders(self) -> None:
        """Every copy has just been reset."""
        self._orders: dict[Any, int] = {}
        self._sent_at: dict[int, int] = {}
        self._suspended: dict[int, Callable[[], None]] = {}
        self._playing = None
        self._resume_new = self.own.suspend_episodes()

"""Actors in lock step: all act for a rollout with the same weights, while the learner waits."""

import math
import numbers

import numpy as np

from msrl_core.state import State, pack, unpack
from msrl_deploy_ray.messages import End, Order
from msrl_deploy_ray.playback import PlaybackActor, PlayedBatch
from msrl_deploy_ray.workers import LOST


class LockStepBatch(PlayedBatch):
    """All the workers' copies, side by side. A checkpoint holds any steps that were taken but not yet played."""

    def collect(self, order: Order, weights: bytes) -> None:
        """Queue the steps of all workers, unless one is lost."""
        recordings = self.workers.call("play", order, weights)
        if any(recording is LOST for recording in recordings):
            self.in_sync = False
            return
        pairs = zip(self.shares, recordings, strict=True)
        ends = [end._replace(copy=share[end.copy]) for share, recording in pairs for end in recording.ends]
        self.queue(self.fields.step.merge(self.shares, [recording.steps for recording in recordings]), ends)

    def save_state(self) -> State:
        saved = super().save_state()
        if saved and self.steps:
            ends = [
                (step, end.copy, end.final.hex(), {str(k): float(v) for k, v in end.info.items() if _is_number(v)})
                for step, (_, ended) in enumerate(self.steps)
                for end in ended
            ]
            saved |= {"unplayed": np.stack([step for step, _ in self.steps]), "unplayed_ends": pack(ends)}
        return saved

    def restore_state(self, state: State) -> None:
        super().restore_state(state)
        self.steps.clear()
        if self.restorable and "unplayed" in state:
            saved = unpack(state["unplayed_ends"])
            ends = [End(step, copy, bytes.fromhex(last), info) for step, copy, last, info in saved]
            self.queue(state["unplayed"], ends)


class LockStepActor(PlaybackActor):
    """Asks for the rest of the rollout, or as much of it as comes before an evaluation or a checkpoint."""

    def fetch(self, phase: int) -> None:
        env, progress = self.env, self.msrl.progress
        while not env.steps:
            if not env.in_sync:
                self.own.restart_episodes()
            steps = min(self.experiences[0].room(), (progress.until - progress.steps) / env.number)
            env.collect(self.order(phase, max(math.ceil(steps), 1)), self.weights())


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real | np.bool_)

"""The trainer of on-policy algorithms. A rollout that an iteration leaves unfinished goes on in the next."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from msrl_algos_common.actor import PolicyActor
from msrl_algos_common.on_policy.rollout import Rollout
from msrl_core.agent import COLLECT, Trainer
from msrl_core.core import MSRL

__all__ = ["RolloutTrainer"]


class RolloutTrainer(Trainer):
    """Fills the rollout, then learns from it. Teams have one each, and they fill together."""

    whole_rollouts = True
    """Whether the weights stay as they are until a rollout is full, so that remote actors can fill it alone."""

    def __init__(self, msrl: MSRL, params: Mapping[str, Any]) -> None:
        super().__init__(msrl)
        for rollout in msrl.actors.experiences:
            msrl.learner.attach(rollout)

    def train_one_iteration(self) -> Mapping[str, float]:
        msrl, rollouts = self.msrl, self.msrl.actors.experiences
        if not self.collect(rollouts[0]):
            return {}
        for rollout in rollouts:
            for _ in range(msrl.learner.begin(rollout)):
                msrl.agent_learn(rollout)
                if rollout.is_stale:
                    rollout.is_stale = False
                    break
            msrl.learner.finish(rollout)
        return msrl.learner.metrics()

    def collect(self, rollout: Rollout) -> bool:
        """Act until the rollout is ready or the iteration must end, and return whether it is ready."""
        return self.act_while(rollout, lambda: True)

    def act_while(self, rollout: Rollout, wanted: Callable[[], bool]) -> bool:
        """As `collect`, but the rollout is also ready once `wanted()` is false."""
        act, actor, progress = self.msrl.agent_act, self.msrl.actors, self.msrl.progress
        # A subclass of the actor, or a replaced `agent_act`, must see every step.
        native = type(actor) is PolicyActor and getattr(act, "__func__", None) is PolicyActor.act
        room = rollout.room()
        while room and wanted():
            if (left := progress.until - progress.steps) <= 0:
                return False
            if native and (native := actor.act_natively(COLLECT, math.ceil(min(room, left / rollout.copies)))):
                room = rollout.room()
            else:
                act(COLLECT)
                room -= 1
        return True

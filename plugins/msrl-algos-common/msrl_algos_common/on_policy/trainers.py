"""The trainers of the on-policy algorithms. A rollout that an iteration leaves unfinished goes on in the next."""

from collections.abc import Mapping
from typing import Any

from msrl_algos_common.on_policy.rollout import Rollout
from msrl_core.agent import COLLECT, Trainer
from msrl_core.core import MSRL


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
            msrl.learner.finish(rollout)
        return msrl.learner.metrics()

    def collect(self, rollout: Rollout) -> bool:
        """Act until the rollout is ready or the iteration must end, and return whether it is ready."""
        act, progress = self.msrl.agent_act, self.msrl.progress
        for _ in range(rollout.room()):
            if progress.steps >= progress.until:
                return False
            act(COLLECT)
        return True


class EpisodeTrainer(RolloutTrainer):
    """Learns as soon as enough episodes have ended."""

    whole_rollouts = False

    def collect(self, rollout: Rollout) -> bool:
        msrl, progress = self.msrl, self.msrl.progress
        held = int(rollout.slots.done[: rollout.buffer.size()].sum())
        ready_at = progress.episodes + msrl.learner.config.episodes_per_update - held
        for _ in range(rollout.room()):
            if progress.episodes >= ready_at:
                break
            if progress.steps >= progress.until:
                return False
            msrl.agent_act(COLLECT)
        return True

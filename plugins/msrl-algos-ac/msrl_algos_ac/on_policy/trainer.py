"""The trainer of pg and ac."""

from msrl_algos_common.on_policy.rollout import Rollout
from msrl_algos_common.on_policy.trainer import RolloutTrainer


class EpisodeTrainer(RolloutTrainer):
    """Learns as soon as enough episodes have ended."""

    whole_rollouts = False

    def collect(self, rollout: Rollout) -> bool:
        msrl, progress = self.msrl, self.msrl.progress
        held = int(rollout.slots.done[: rollout.buffer.size()].sum()) - len(rollout.idle_slots())
        ready_at = progress.episodes + msrl.learner.config.episodes_per_update - held
        return self.act_while(rollout, lambda: progress.episodes < ready_at)

"""The trainers of the on-policy algorithms. A rollout that an iteration leaves unfinished goes on in the next."""

from collections.abc import Mapping

from msrl_core.agent import COLLECT, Trainer


class RolloutTrainer(Trainer):
    """Fills the rollout, then learns from it."""

    def train_one_iteration(self) -> Mapping[str, float]:
        if not self.collect():
            return {}
        msrl, rollout = self.msrl, self.msrl.actors.experience
        for _ in range(msrl.learner.begin(rollout)):
            msrl.agent_learn(rollout)
        msrl.replay_buffer_reset()
        return msrl.learner.finish()

    def collect(self) -> bool:
        """Act until the rollout is ready or the iteration must end, and return whether it is ready."""
        act, progress, buffer = self.msrl.agent_act, self.msrl.progress, self.msrl.buffers
        full_at = progress.steps + buffer.capacity - buffer.size()
        while full_at > progress.steps < progress.until:
            act(COLLECT)
        return buffer.full()


class EpisodeTrainer(RolloutTrainer):
    """Learns as soon as enough episodes have ended."""

    def collect(self) -> bool:
        msrl, progress, buffer = self.msrl, self.msrl.progress, self.msrl.buffers
        held = int(msrl.actors.experience.slots.done[: buffer.size()].sum())
        ready_at = progress.episodes + msrl.learner.config.episodes_per_update - held
        while progress.episodes < ready_at and not buffer.full() and progress.steps < progress.until:
            msrl.agent_act(COLLECT)
        return progress.episodes >= ready_at or buffer.full()

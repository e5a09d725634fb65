"""The actor and the trainer of offline algorithms. A step of their runs is one update."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from msrl_algos_offline.held_out import HeldOutScorer, split
from msrl_algos_offline.recipe import OfflineValueConfig
from msrl_algos_offline.replay import LogReplay, LogWindows
from msrl_core import InputError
from msrl_core.agent import Actor, Evaluation, Trainer
from msrl_core.core import MSRL
from msrl_evaluation.agents import live_agent

__all__ = ["LogActor", "OfflineTrainer"]

ITERATION_UPDATES = 100
_LEAST_USED = 0.1
"""The share of steps that must be learned from. With less, the episodes were surely told apart wrongly."""
_MORE_DISAGREEMENT = 0.5
"""Agreement with held-out actions is no return, so a later policy wins unless it disagrees by this share more."""


class LogActor(Actor):
    """The actor of offline algorithms, which supplies the data set instead of collecting experience.

    Attributes:
        data: The data set, perhaps with its last episode cut in two.
        training, held_out: The numbers of its episodes that are learned from, and of the others.
        replay: What the learner draws its batches from.
    """

    def __init__(self, params: Mapping[str, Any]) -> None:
        config, model = params["config"], params["policy_and_network"]
        self.data, self.training, self.held_out = split(params["data"], params["held_out"])
        rows = (self.data.transitions if isinstance(config, OfflineValueConfig) else self.data.rows)(self.training)
        if len(rows) < _LEAST_USED * self.data.lengths[self.training].sum():
            raise InputError(
                f"The data has {self.data.episodes:,} episodes in {len(self.data):,} steps, and no value is learned "
                "from the last step of a truncated episode. Check that data.episode names the right column. If the "
                "task does end after each step, name data.terminated."
            )
        if not len(rows):
            raise InputError("No step is left to learn from. Supply more data, or lower data.held_out.")
        replay = LogWindows if model.memory_size else LogReplay
        self.replay = replay(self.data, rows, model, config, config.batch_size, params["seed"])

    def state_parts(self) -> Mapping[str, Any]:
        return {"replay": self.replay}


class OfflineTrainer(Trainer):
    """The offline training loop. It evaluates in the environment if there is one, or else on held-out episodes."""

    def __init__(self, msrl: MSRL, params: Mapping[str, Any]) -> None:
        super().__init__(msrl)
        self._config = params["config"]

    def train_one_iteration(self) -> Mapping[str, float]:
        progress, learn, replay = self.msrl.progress, self.msrl.agent_learn, self.msrl.actors.replay
        if not progress.steps:  # only now, since `init_from` replaces the statistics once all is built
            replay.observe()
        progress.until = min(progress.until, (progress.steps // ITERATION_UPDATES + 1) * ITERATION_UPDATES)
        before = progress.steps
        while progress.steps < progress.until:
            learn(replay)
            progress.steps += 1
        return self.msrl.learner.metrics() if progress.steps > before else {}

    def eval_scores(self, summed: Sequence[str] = ()) -> tuple[dict[str, float], Evaluation | None]:
        return (self._scorer(), None) if len(self.msrl.actors.held_out) else super().eval_scores(summed)

    def tolerance(self, metric: str, peak: float) -> float | None:
        return _MORE_DISAGREEMENT * (1 - peak) if len(self.msrl.actors.held_out) else super().tolerance(metric, peak)

    @functools.cached_property
    def _scorer(self) -> HeldOutScorer:
        logs, config = self.msrl.actors, self._config
        gamma = config.gamma if isinstance(config, OfflineValueConfig) else None
        return HeldOutScorer(live_agent(self.msrl), logs.data, logs.held_out, gamma)

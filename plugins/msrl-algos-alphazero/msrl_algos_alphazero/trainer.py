"""Alternates a move in every game with the updates that those positions pay for."""

from collections.abc import Mapping
from typing import Any

from msrl_algos_alphazero.algorithm import AlphaZeroConfig
from msrl_core.agent import COLLECT, Trainer
from msrl_core.core import MSRL


class SelfPlayTrainer(Trainer):
    """An iteration is one move in every game."""

    def __init__(self, msrl: MSRL, params: Mapping[str, Any]) -> None:
        super().__init__(msrl)
        self._config: AlphaZeroConfig = params["config"]

    def train_one_iteration(self) -> Mapping[str, float]:
        msrl, config, before = self.msrl, self._config, self.msrl.progress.steps
        msrl.agent_act(COLLECT)
        steps, rate = msrl.progress.steps, config.reuse / config.batch_size
        if not (updates := int(steps * rate) - int(before * rate)) or steps < config.learning_starts:
            return {}
        msrl.learner.prepare(msrl.actors.replay)
        for _ in range(updates):
            msrl.agent_learn(msrl.actors.replay)
        return msrl.learner.metrics()

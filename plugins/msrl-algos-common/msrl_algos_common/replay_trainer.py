"""The trainer of algorithms that learn from replay."""

from collections.abc import Mapping
from typing import Any

from msrl_algos_common.config import OffPolicyConfig
from msrl_core.agent import COLLECT, INIT, Trainer
from msrl_core.core import MSRL

ITERATION_STEPS = 1024


class ReplayTrainer(Trainer):
    """Acts, and after every `train_every` steps takes `gradient_steps` updates."""

    def __init__(self, msrl: MSRL, params: Mapping[str, Any]) -> None:
        super().__init__(msrl)
        self._config: OffPolicyConfig = params["config"]

    def train_one_iteration(self) -> Mapping[str, float]:
        msrl, progress, config = self.msrl, self.msrl.progress, self._config
        act, learn, replays = msrl.agent_act, msrl.agent_learn, msrl.actors.experiences
        starts, every, updates = config.learning_starts, config.train_every, progress.updates
        warm_up = INIT if config.warm_up == "random" else COLLECT
        progress.until = min(progress.until, progress.steps + ITERATION_STEPS)
        while (before := progress.steps) < progress.until:
            act(warm_up if before < starts else COLLECT)
            if progress.steps >= starts:
                for _ in range((progress.steps // every - before // every) * config.gradient_steps):
                    for replay in replays:
                        if replay.buffer.size():  # one that holds whole episodes may still be empty
                            learn(replay)
        return msrl.learner.metrics() if progress.updates > updates else {}

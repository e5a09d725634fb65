"""The loss of Munchausen DQN, in plain MindSpore, and the learner that minimises it."""

from collections.abc import Mapping
from typing import Any

from mindspore import Tensor, nn, ops

from msrl_algos_common.off_policy import ReplayLearner, weighted_mean
from msrl_algos_common.updates import Descent, Follow, Update
from msrl_algos_dqn.learner import huber
from msrl_core.schedules import Every


class MunchausenLoss(nn.Cell):
    """Regresses Q on a soft target whose reward gains the log-probability of the action taken."""

    def __init__(self, model: nn.Cell, config: Any) -> None:
        super().__init__(auto_prefix=False)
        self.model, self.double_q = model, config.double
        self.temperature, self.alpha, self.floor = config.temperature, config.alpha, config.floor

    def construct(self, *batch: Any) -> tuple[Tensor, Tensor]:
        observation, choice, reward, discount, next_observation, _, weight = batch
        model, temperature = self.model, self.temperature
        now, later, action = model.prepare(observation), model.prepare(next_observation), model.actions.number(choice)

        log_policy = ops.log_softmax(model.target(now) / temperature)
        bonus = ops.clamp(temperature * ops.gather_elements(log_policy, 1, action).reshape(-1), min=self.floor)

        next_q = model.target(later)
        next_log_policy = ops.log_softmax((model.online(later) if self.double_q else next_q) / temperature)
        soft_value = (ops.exp(next_log_policy) * (next_q - temperature * next_log_policy)).sum(1)

        target = ops.stop_gradient(reward + self.alpha * bonus + discount * soft_value)
        error = ops.gather_elements(model.online(now), 1, action).reshape(-1) - target
        return weighted_mean(huber(error), weight), ops.abs(error)


class MunchausenLearner(ReplayLearner):
    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params)
        self.descent = Descent(self.model.online.trainable_params(), self.config.max_grad_norm)
        self.target_due = Every(self.config.target_every)

    def bind(self, batch: Any) -> None:
        update = Update(MunchausenLoss(self.model, self.config), self.descent)
        self.descend, (self.logged["loss"], _) = self.engine.bind(update, self.rate, *batch, into=(None, self.errors))
        self.move_target = self.engine.bind(Follow([self.model.target], [self.model.online], self.config.tau)).run

    def update(self) -> None:
        if self.target_due.due(self.progress.steps):
            self.move_target()
        self.descend()

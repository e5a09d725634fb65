"""The loss and the learner of DQN."""

from collections.abc import Mapping
from typing import Any

from mindspore import Tensor, ops

from msrl_algos_common.distributions import best_value
from msrl_algos_common.off_policy import ReplayLearner, weighted_mean
from msrl_algos_common.replay import Batch
from msrl_algos_common.updates import Loss, own_parameters
from msrl_algos_dqn.model import QModel
from msrl_core import value_at
from msrl_core.schedules import Every

__all__ = ["DQNLearner", "QLoss", "huber"]


def huber(error: Tensor) -> Tensor:
    """Return half the square of each error up to 1, and a straight line beyond."""
    bounded = ops.clamp(error, -1.0, 1.0)
    return bounded * (error - 0.5 * bounded)


class QLoss(Loss):
    """Returns the loss, each row's absolute TD error, and the mean Q-value of the actions taken.

    The loss is half the squared error, whose minimum is the mean return, or with the setting `huber` the Huber loss.
    """

    terms: tuple[str, ...] = ("loss", "q_value")

    def __init__(self, model: QModel, config: Any) -> None:
        super().__init__(model, config)
        self.double_q, self.robust = config.double, config.huber

    def construct(
        self,
        observation: Any,
        choice: Tensor,
        reward: Tensor,
        discount: Tensor,
        next_observation: Any,
        next_mask: Tensor | None,
        weight: Tensor | None,
    ) -> tuple[Tensor, ...]:
        model = self.model
        following = model.prepare(next_observation)
        target_q = model.target(following)
        selecting_q = ops.stop_gradient(model.online(following)) if self.double_q else target_q
        next_value = best_value(target_q, selecting_q, model.actions.legal(next_mask))
        target = ops.stop_gradient(reward + discount * next_value)
        taken = ops.gather_elements(model.online(model.prepare(observation)), 1, model.actions.number(choice))
        error = taken.reshape(-1) - target
        losses = huber(error) if self.robust else 0.5 * ops.square(error)
        return weighted_mean(losses, weight), ops.abs(error), taken.mean()


class DQNLearner(ReplayLearner):
    """Takes a gradient step on `QLoss`, having moved the target network if that is due."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params)
        self._loss = self.make_loss(QLoss)
        self._descent = self.make_descent(self.model.online, loss=self._loss)
        self._target_due = Every(self.config.target_every)

    def bind(self, batch: Batch) -> None:
        self._update = self.bind_td_update(self._loss, self._descent, *batch)
        self._follow = self.bind_targets([self.model.target], [self.model.online])

    def update(self) -> None:
        if self._target_due.due(self.progress.steps):
            self._follow()
        self._update()

    def metrics(self) -> dict[str, float]:
        return super().metrics() | {"epsilon": value_at(self.config.epsilon, self.progress.done)}

    def state_parts(self) -> Mapping[str, Any]:
        own = {"optimizer": self._descent.state_parts(), "loss": own_parameters(self._loss, self.model)}
        return {**super().state_parts(), **own, "target": self._target_due}

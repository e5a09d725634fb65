"""The loss and the learner of DQN."""

from collections.abc import Mapping
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from msrl_algos_common.components import chosen
from msrl_algos_common.distributions import best, best_value, masked
from msrl_algos_common.off_policy import ReplayLearner, weighted_mean
from msrl_algos_common.replay import Batch
from msrl_algos_common.updates import Loss, own_parameters
from msrl_algos_common.values import denormalized
from msrl_algos_dqn.model import QModel
from msrl_core import value_at
from msrl_core.schedules import Every

__all__ = ["DQNLearner", "DistributionalLoss", "QLoss", "huber", "td_target"]


def huber(error: Tensor) -> Tensor:
    """Return half the square of each error up to 1, and a straight line beyond."""
    bounded = ops.clamp(error, -1.0, 1.0)
    return bounded * (error - 0.5 * bounded)


def td_target(
    reward: Tensor, discount: Tensor, target_q: Tensor, online_q: Tensor | None, legal: Tensor | None
) -> Tensor:
    """Return Q-learning's target `[B]` from the next Q-values `[B, A]`. Given `online_q`, that picks the action."""
    selecting_q = target_q if online_q is None else ops.stop_gradient(online_q)
    return ops.stop_gradient(reward + discount * best_value(target_q, selecting_q, legal))


class QLoss(Loss):
    """DQN's loss. It returns the loss, each row's absolute TD error, and the mean Q-value of the actions taken.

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
        prepared, following = model.prepare(observation), model.prepare(next_observation)
        online_q = model.online(following) if self.double_q else None
        target = td_target(reward, discount, model.target(following), online_q, model.actions.legal(next_mask))
        q_values = model.online(prepared) if model.noisy is None else model.noisy(model.online, prepared)
        taken = ops.gather_elements(q_values, 1, model.actions.number(choice))
        error = taken.reshape(-1) - target
        losses = huber(error) if self.robust else 0.5 * ops.square(error)
        return weighted_mean(losses, weight), ops.abs(error), taken.mean()


class DistributionalLoss(QLoss):
    """The loss of C51 and QR-DQN. It is like `QLoss`, but a row's priority is the square root of its loss."""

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
        model, online, target = self.model, self.model.online, self.model.target
        prepared, following = model.prepare(observation), model.prepare(next_observation)
        next_outputs = target(following, True)
        selecting_q = ops.stop_gradient(online(following)) if self.double_q else target.mean(next_outputs)
        next_taken = _of_action(next_outputs, best(masked(selecting_q, model.actions.legal(next_mask))))
        next_returns, probabilities = target.distribution.returns(ops.stop_gradient(next_taken))
        returns = ops.stop_gradient(reward[:, None] + discount[:, None] * next_returns)

        outputs = online(prepared, True) if model.noisy is None else model.noisy(online, prepared)
        taken = _of_action(outputs, model.actions.number(choice))
        value = online.mean(ops.stop_gradient(taken))
        losses = online.distribution.loss(taken, returns, probabilities)
        return weighted_mean(losses, weight), ops.sqrt(ops.stop_gradient(losses)), value.mean()


def _of_action(outputs: Tensor, number: Tensor) -> Tensor:
    """Return from `outputs` `[B, A, size]` those of each row's action `[B, 1]`."""
    rows, actions, size = outputs.shape
    return ops.gather(outputs.reshape(-1, size), number.reshape(-1) + Tensor(actions * np.arange(rows), ms.int32), 0)


class DQNLearner(ReplayLearner):
    """DQN's learner. It updates the target network when that is due, and then takes one gradient step."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params)
        online, noisy = self.model.online, self.model.noisy
        self._loss = self.make_loss(DistributionalLoss if chosen(self.config, "distribution") else QLoss)
        self._descent = self.make_descent(online, *([] if noisy is None else [noisy]), loss=self._loss)
        self._target_due = Every(self.config.target_every)

    def bind(self, batch: Batch) -> None:
        self._update = self.bind_td_update(self._loss, self._descent, *batch)
        self._follow = self.bind_targets([self.model.target], [self.model.online])

    def update(self) -> None:
        if self._target_due.due(self.progress.steps):
            self._follow()
        self._update()

    def metrics(self) -> dict[str, float]:
        figures = super().metrics() | {"epsilon": value_at(self.config.epsilon, self.progress.done)}
        if chosen(self.config, "distribution") == "categorical":
            ends = denormalized(self.model.online.distribution.ends.asnumpy(), self.model.value_units)
            figures |= dict(zip(("v_min", "v_max"), ends.tolist(), strict=True))
        return figures

    def state_parts(self) -> Mapping[str, Any]:
        own = {"optimizer": self._descent.state_parts(), "loss": own_parameters(self._loss, self.model)}
        return {**super().state_parts(), **own, "target": self._target_due}

"""The loss and the learner of PQN."""

from typing import Any

from mindspore import Tensor, ops

from msrl_algos_common.on_policy.learner import RolloutLearner
from msrl_algos_common.updates import Loss
from msrl_core import value_at

__all__ = ["PQNLearner", "QLambdaLoss"]


class QLambdaLoss(Loss):
    """PQN's loss: half the squared error between Q and the Q(λ) return."""

    reads: tuple[str, ...] = ("choice", "target")
    terms: tuple[str, ...] = ("loss", "q_value")

    def construct(self, seen: Any, choice: Tensor, target: Tensor) -> tuple[Tensor, ...]:
        model = self.model
        taken = ops.gather_elements(model.online(model.prepare(seen)), 1, model.actions.number(choice)).reshape(-1)
        return 0.5 * ops.square(taken - target).mean(), taken.mean()


class PQNLearner(RolloutLearner):
    """PQN's learner, which minimises `QLambdaLoss` on each rollout."""

    loss_type = QLambdaLoss

    def metrics(self) -> dict[str, float]:
        return super().metrics() | {"epsilon": value_at(self.config.epsilon, self.progress.done)}

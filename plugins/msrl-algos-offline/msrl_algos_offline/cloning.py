"""Behaviour cloning."""

from typing import Any

from mindspore import Tensor

from msrl_algos_common.updates import Loss
from msrl_algos_offline.learner import OfflineLearner

__all__ = ["CloningLoss"]


class CloningLoss(Loss):
    """The loss of behaviour cloning: the negative log-likelihood of the logged actions."""

    reads: tuple[str, ...] = ("mask", "choice")
    terms: tuple[str, ...] = ("loss", "entropy")

    def construct(self, observation: Any, mask: Tensor | None, choice: Tensor) -> tuple[Tensor, ...]:
        log_prob, entropy = self.model.actions.score(self.model.outputs(observation), mask, choice)
        return -log_prob.mean(), entropy.mean()


class CloningLearner(OfflineLearner):
    loss_type = CloningLoss

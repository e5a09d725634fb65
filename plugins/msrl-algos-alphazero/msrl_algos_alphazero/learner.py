"""Trains the network on the results of the searches."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from mindspore import Tensor, ops

from msrl_algos_alphazero.replay import Replay
from msrl_algos_common.distributions import masked
from msrl_algos_common.learner import NeuralLearner
from msrl_algos_common.updates import Loss, named_terms, own_parameters
from msrl_core.kernels import Call

__all__ = ["AlphaZeroLearner", "AlphaZeroLoss"]


class AlphaZeroLoss(Loss):
    """AlphaZero's loss: cross-entropies to the improved policy `[B, A]`, and to the values `[B, P]`.

    The value targets are first rescaled from `return_range` to the range from 0 to 1.
    """

    terms = ("loss", "policy_loss", "value_loss")

    def __init__(self, model: Any, config: Any) -> None:
        super().__init__(model, config)
        self.value_weight = config.value_weight

    def construct(self, seen: Any, mask: Tensor, policy: Tensor, values: Tensor) -> tuple[Tensor, ...]:
        logits, value_logits = self.model.outputs(seen)
        policy_loss = -(policy * ops.log_softmax(masked(logits, mask))).sum(1).mean()
        low, high = self.model.return_range[:1], self.model.return_range[1:]
        share = ops.clamp((values - low + 1e-30) / (high - low + 2e-30), 0.0, 1.0)  # a half, while the range is empty
        value_loss = (ops.softplus(value_logits) - share * value_logits).mean()
        return policy_loss + self.value_weight * value_loss, policy_loss, value_loss


class AlphaZeroLearner(NeuralLearner):
    """Makes one gradient update for each batch of self-play positions."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params)
        self._loss = self.make_loss(AlphaZeroLoss)
        self._descent = self.make_descent(self.model.body, loss=self._loss)
        self._update: Call | None = None

    def prepare(self, replay: Replay) -> None:
        """Update the normalisation statistics and the learning rate, before a round of updates."""
        self.model.publish()
        if np.isfinite(replay.return_range).all():
            self.model.widen_range(*replay.return_range)
        self.schedules.follow()

    def learn(self, experience: Replay) -> None:
        """Update once, on a new batch."""
        if self._update is None:
            observations, *targets = experience.batch
            self._update, terms = self.bind_step(self._loss, self._descent, (observations,), *targets)
            self.logged = named_terms(self._loss, terms)
        experience.sample()
        self._update()

    def state_parts(self) -> Mapping[str, Any]:
        return {"optimizer": self._descent.state_parts(), "loss": own_parameters(self._loss, self.model)}

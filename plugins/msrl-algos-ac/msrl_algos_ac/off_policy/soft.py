"""Soft actor-critic."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from mindspore import Parameter, Tensor, ops

from msrl_algos_ac.off_policy.critics import ContinuousLearner, ContinuousModel
from msrl_algos_common.distributions import squashed_sample
from msrl_algos_common.updates import Loss

__all__ = ["SoftLearner", "SoftLoss", "SoftModel"]


class SoftModel(ContinuousModel):
    """An actor that gives the mean and log deviation of a Gaussian, squashed by tanh."""

    noise = "gaussian"

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params, outputs_per_feature=2, critics=2)
        config = params["config"]
        first = Tensor(np.array([math.log(config.temperature)], np.float32))
        self.log_temperature = Parameter(first, requires_grad=config.learn_temperature)

    def sample(self, prepared: Any, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return a choice for each row and its log-density `[B]`."""
        outputs = self.actor(prepared)
        mean, log_std = outputs[:, : self.noise_size], outputs[:, self.noise_size :]
        return squashed_sample(mean, ops.clamp(log_std, -20.0, 2.0), noise)

    def choose(self, seen: Any, mask: Tensor | None, noise: Tensor | None, exploration: Tensor | None) -> Tensor:
        if noise is None:
            return ops.tanh(self.actor(self.prepare(seen))[:, : self.noise_size])
        return self.sample(self.prepare(seen), noise)[0]

    def next_value(self, prepared: Any, noise: Tensor) -> Tensor:
        choice, log_prob = self.sample(prepared, noise)
        return self.target_critics(prepared, choice) - ops.exp(self.log_temperature) * log_prob


class SoftLoss(Loss):
    """The actor's loss plus the temperature's. Neither reaches the other's weights."""

    terms = ("actor_loss", "entropy", "temperature")

    def __init__(self, model: SoftModel, config: Any) -> None:
        super().__init__(model, config)
        self.target_entropy = -float(model.noise_size) if config.target_entropy is None else config.target_entropy

    def construct(self, observation: Any, noise: Tensor) -> tuple[Tensor, ...]:
        model = self.model
        prepared, log_temperature = model.prepare(observation), model.log_temperature.sum()
        choice, log_prob = model.sample(prepared, noise)
        entropy, temperature = -log_prob.mean(), ops.stop_gradient(ops.exp(log_temperature))
        actor_loss = -temperature * entropy - model.critics(prepared, choice).mean()
        # This term is 0, so the loss logged is the actor's; its gradient is that of the temperature's loss.
        change = log_temperature - ops.stop_gradient(log_temperature)
        return actor_loss + change * ops.stop_gradient(entropy - self.target_entropy), entropy, temperature


class SoftLearner(ContinuousLearner):
    """Only the critics have targets."""

    actor_loss_type = SoftLoss

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params, params["policy_and_network"].log_temperature)

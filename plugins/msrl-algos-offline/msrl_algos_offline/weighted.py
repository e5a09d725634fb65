"""Implicit Q-learning and AWAC. Both clone the logged actions, each weighted by its exponentiated advantage."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from mindspore import Tensor, ops

from msrl_algos_ac.off_policy.critics import ContinuousModel, Network
from msrl_algos_common.mixed import distribution
from msrl_algos_common.updates import Loss
from msrl_algos_offline.learner import OfflineLearner

__all__ = ["AWACLoss", "ImplicitLoss", "ImplicitModel", "WeightedModel", "expectile_loss"]

_LOG_STD = -1.0


def expectile_loss(excess: Tensor, expectile: float) -> Tensor:
    """Return each squared `excess` of a target over its estimate, weighted by `expectile` if positive and otherwise by
    the rest: eq. 5 of Kostrikov et al. 2022, arXiv:2110.06169."""
    return ops.square(excess) * (1 - expectile) + ops.square(ops.relu(excess)) * (2 * expectile - 1)


class WeightedModel(ContinuousModel):
    """Twin critics, and an actor that gives logits for discrete features and Gaussians for continuous ones."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params, outputs_per_feature=1, critics=2)
        space, self.shared = self.spaces.action, params["config"].share_encoder
        self.actions = distribution(space, _LOG_STD)
        self.noise, self.noise_size = self.actions.noise, self.actions.noise_size
        self.queries = ("value",) + ("probabilities",) * bool(space.categories)
        bounded = np.abs(space.boundary).max(0).ravel() < np.finfo(np.float32).max
        bounded[: len(space.categories.sizes) if space.categories else 0] = False
        self.limit = Tensor(np.where(bounded, 1, 1e30).astype(np.float32)) if space.continuous else None

    def outputs(self, prepared: Any) -> Tensor:
        """Return the logits and then the means. An encoder that the critics share is trained by them alone."""
        features = self.actor.encoder(prepared)
        return self.actor.head(ops.stop_gradient(features) if self.shared else features)

    def pick(self, outputs: Tensor, mask: Tensor | None, noise: Tensor | None) -> Tensor:
        """Return a choice within its bounds: a sample, or without noise the likeliest."""
        choice = self.actions.choose(outputs, mask, noise)
        return choice if self.limit is None else ops.minimum(ops.maximum(choice, -self.limit), self.limit)

    def choose(self, seen: Any, mask: Tensor | None, noise: Tensor | None, exploration: Tensor | None) -> Tensor:
        return self.pick(self.outputs(self.prepare(seen)), mask, noise)

    def probabilities(self, seen: Any, mask: Tensor | None) -> Tensor:
        """Return the probability of each discrete action."""
        return self.actions.probabilities(self.outputs(self.prepare(seen)), mask)


class ImplicitModel(WeightedModel):
    """The networks of implicit Q-learning: `WeightedModel` with a state-value network, `baseline`.

    That network reads the first critic's encoder, unless the encoder sees actions.
    """

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params)
        encoder = self.critics.each[0].encoder
        encoder = self.encoder() if encoder.sees_action else encoder
        self.baseline = Network(encoder, self.layers.mlp(encoder.size, params["config"].hidden, 1))


class WeightedLoss(Loss):
    """What the two algorithms share. Each network gets the gradient of its own term only."""

    terms: tuple[str, ...] = ("loss", "actor_loss", "q_value", "weight")

    def __init__(self, model: WeightedModel, config: Any) -> None:
        super().__init__(model, config)
        self.inverse_temperature, self.max_log_weight = config.inverse_temperature, math.log(config.max_weight)

    def critic_loss(self, values: list[Tensor], target: Tensor) -> Tensor:
        """Return the critics' summed mean squared errors."""
        return ops.addn([ops.square(value - ops.stop_gradient(target)) for value in values]).mean()

    def actor_loss(self, outputs: Tensor, mask: Tensor | None, choice: Tensor, advantage: Tensor) -> tuple[Tensor, ...]:
        """Return the weighted negative log-likelihood of the logged choices, and the mean weight."""
        weight = ops.stop_gradient(ops.exp(ops.clamp(self.inverse_temperature * advantage, max=self.max_log_weight)))
        return -(weight * self.model.actions.score(outputs, mask, choice)[0]).mean(), weight.mean()


class ImplicitLoss(WeightedLoss):
    """Implicit Q-learning's loss. V is fitted to an expectile of the logged actions' Q, and Q bootstraps from V."""

    reads: tuple[str, ...] = ("mask", "choice", "reward", "discount", "next_observation")

    def __init__(self, model: ImplicitModel, config: Any) -> None:
        super().__init__(model, config)
        self.expectile = config.expectile

    def construct(
        self, observation: Any, mask: Any, choice: Tensor, reward: Tensor, discount: Tensor, next_observation: Any
    ) -> tuple[Tensor, ...]:
        model = self.model
        prepared = model.prepare(observation)
        advantage = ops.stop_gradient(model.target_critics(prepared, choice)) - model.baseline(prepared).reshape(-1)
        target = reward + discount * model.baseline(model.prepare(next_observation)).reshape(-1)
        values = model.critics.values(prepared, choice)
        actor_loss, weight = self.actor_loss(model.outputs(prepared), mask, choice, advantage)
        loss = self.critic_loss(values, target) + expectile_loss(advantage, self.expectile).mean() + actor_loss
        return loss, actor_loss, values[0].mean(), weight


class AWACLoss(WeightedLoss):
    """AWAC's loss. The critics evaluate the actor's policy, and advantages are relative to its sampled action."""

    reads = ("mask", "choice", "reward", "discount", "next_observation", "next_mask", "noise", "next_noise")

    def construct(
        self,
        observation: Any,
        mask: Tensor | None,
        choice: Tensor,
        reward: Tensor,
        discount: Tensor,
        next_observation: Any,
        next_mask: Tensor | None,
        noise: Tensor,
        next_noise: Tensor,
    ) -> tuple[Tensor, ...]:
        model = self.model
        prepared, following = model.prepare(observation), model.prepare(next_observation)
        next_choice = model.pick(model.outputs(following), next_mask, next_noise)
        target = reward + discount * model.target_critics(following, next_choice)
        values, outputs = model.critics.values(prepared, choice), model.outputs(prepared)
        advantage = ops.minimum(values[0], values[1]) - model.critics(prepared, model.pick(outputs, mask, noise))
        actor_loss, weight = self.actor_loss(outputs, mask, choice, advantage)
        return self.critic_loss(values, target) + actor_loss, actor_loss, values[0].mean(), weight


class ImplicitLearner(OfflineLearner):
    loss_type = ImplicitLoss


class AWACLearner(OfflineLearner):
    loss_type = AWACLoss

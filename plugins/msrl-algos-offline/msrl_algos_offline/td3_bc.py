"""TD3+BC, with the options of ReBRAC."""

from collections.abc import Mapping
from typing import Any

from mindspore import Tensor, nn, ops

from msrl_algos_ac.off_policy.critics import ContinuousLearner, CriticLoss
from msrl_algos_ac.off_policy.deterministic import DeterministicModel
from msrl_algos_common.replay import Batch
from msrl_algos_common.updates import Loss
from msrl_core.arrays import zeros

__all__ = ["TD3BCActorLoss", "TD3BCCriticLoss", "TD3BCModel"]

_LONGEST_HORIZON = 1000
_LEAST_SIZE = 0.5
"""Of Q, as a share of what a normalised reward of 1 a step would be worth."""


class TD3BCModel(DeterministicModel):
    """TD3's networks. The critics may have layer normalisation where the actor has none."""

    def critic_head(self, inputs: int, config: Any) -> nn.Cell:
        return (self.layers.normalized() if config.critic_layer_norm else self.layers).mlp(inputs, config.hidden, 1)


class TD3BCCriticLoss(CriticLoss):
    """TD3's critic loss. With `critic_bc_weight`, it penalises next actions that are far from the logged ones."""

    def __init__(self, model: TD3BCModel, config: Any) -> None:
        super().__init__(model, config)
        self.bc_weight = config.critic_bc_weight

    def construct(  # type: ignore[override]
        self,
        observation: Any,
        choice: Tensor,
        reward: Tensor,
        discount: Tensor,
        next_observation: Any,
        next_mask: None,
        weight: Tensor | None,
        noise: Tensor,
        next_choice: Tensor,
        next_known: Tensor,
    ) -> tuple[Tensor, ...]:
        if self.bc_weight:
            own = self.model.target_choice(self.model.prepare(next_observation), noise)
            reward = reward - discount * self.bc_weight * next_known * ops.square(own - next_choice).sum(1)
        return super().construct(observation, choice, reward, discount, next_observation, next_mask, weight, noise)


class TD3BCActorLoss(Loss):
    """TD3+BC's actor loss: -Q / mean(|Q|), plus `bc_weight` times the mean squared distance to the logged action.

    `offset` is the part of mean(|Q|) that value normalisation has removed. `least` is a lower bound on mean(|Q|): a
    good controller's costs are near 0, and dividing by them would make the cloning term too weak.
    """

    terms: tuple[str, ...] = ("actor_loss", "bc_loss")

    def __init__(self, model: TD3BCModel, config: Any) -> None:
        super().__init__(model, config)
        self.bc_weight = config.bc_weight

    def construct(self, observation: Any, choice: Tensor, offset: Tensor, least: Tensor) -> tuple[Tensor, ...]:
        model = self.model
        own = model.choose(observation, None, None, None)
        value, distance = model.critics.each[0](model.prepare(observation), own), ops.square(own - choice).mean()
        size = ops.maximum(ops.stop_gradient(ops.abs(value).mean()) + offset, least)
        return self.bc_weight * distance - value.mean() / size, distance


class TD3BCLearner(ContinuousLearner):
    critic_loss_type, actor_loss_type = TD3BCCriticLoss, TD3BCActorLoss

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params)
        self._offset, self._least = zeros(()), zeros(())
        self._horizon = 1 / max(1 - self.config.gamma, 1 / _LONGEST_HORIZON)
        steps = min(self._horizon, params["data"].lengths.mean())
        self._least[...] = _LEAST_SIZE * steps if self.config.normalize_rewards else 1e-6

    def critic_inputs(self, batch: Batch) -> tuple[Any, ...]:
        return *super().critic_inputs(batch), self.experience.next_choice, self.experience.next_known

    def actor_inputs(self, batch: Batch) -> tuple[Any, ...]:
        scale, offset, _ = self.model.value_units  # they stay as they are, since the data does
        # Centred values are small, which would loosen the hold on the actor. Uncentred, they are about the horizon.
        self._offset[...] = min(abs(scale * offset), self._horizon)
        return batch.observation, batch.choice, self._offset, self._least

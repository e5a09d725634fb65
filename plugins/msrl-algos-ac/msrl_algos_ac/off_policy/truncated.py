"""Truncated quantile critics (TQC): SAC whose critics learn the distribution of returns."""

from collections.abc import Mapping
from typing import Any

from mindspore import Tensor, nn, ops

from msrl_algos_ac.off_policy.critics import CriticLoss, Critics
from msrl_algos_ac.off_policy.soft import SoftLearner, SoftModel
from msrl_algos_common.off_policy import weighted_mean
from msrl_algos_common.quantiles import quantile_huber_loss

__all__ = ["TruncatedLearner", "TruncatedLoss", "TruncatedModel"]


class QuantileCritics(Critics):
    """Critics that each give quantiles of the return. Calling it gives the mean of them all, `[B]`."""

    def values(self, prepared: Any, choice: Tensor) -> list[Tensor]:
        """Return each critic's quantiles `[B, quantiles]`."""
        return [each.reshape(choice.shape[0], -1) for each in super().values(prepared, choice)]

    def combine(self, values: list[Tensor]) -> Tensor:
        return ops.addn([each.mean(1) for each in values]) / len(values)


class TruncatedModel(SoftModel):
    """TQC's networks: SAC's actor, and any number of quantile critics."""

    critics_type = QuantileCritics

    def __init__(self, params: Mapping[str, Any]) -> None:
        config = params["config"]
        super().__init__(params, config.critics)
        self.kept = config.critics * (config.quantiles - config.dropped_quantiles)

    def critic_head(self, inputs: int, config: Any) -> nn.Cell:
        return self.layers.mlp(inputs, config.hidden, config.quantiles)

    def next_value(self, prepared: Any, noise: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return the lowest of all the target critics' quantiles, with the entropy bonus: `[B, kept]`."""
        choice, log_prob = self.sample(prepared, noise, mask)
        pooled = ops.stop_gradient(ops.concat(self.target_critics.values(prepared, choice), 1))
        return ops.sort(pooled, 1)[0][:, : self.kept] - ops.exp(self.log_temperature) * log_prob[:, None]


class TruncatedLoss(CriticLoss):
    """TQC's critic loss. It returns the mean quantile loss, each row's absolute TD error, and the mean Q-value."""

    def construct(
        self,
        observation: Any,
        choice: Tensor,
        reward: Tensor,
        discount: Tensor,
        next_observation: Any,
        next_mask: Tensor | None,
        weight: Tensor | None,
        noise: Tensor,
    ) -> tuple[Tensor, ...]:
        model = self.model
        future = model.next_value(model.prepare(next_observation), noise, next_mask)
        target = ops.stop_gradient(reward[:, None] + discount[:, None] * future)
        quantiles = model.critics.values(model.prepare(observation), choice)
        losses = ops.addn([quantile_huber_loss(each, target) for each in quantiles]) / len(quantiles)
        value = model.critics.combine(quantiles)
        return weighted_mean(losses, weight), ops.abs(target.mean(1) - value), value.mean()


class TruncatedLearner(SoftLearner):
    """TQC's learner. The actor maximises the mean of all quantiles, and only the critics' target is truncated."""

    critic_loss_type = TruncatedLoss

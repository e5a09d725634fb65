"""The losses of the on-policy algorithms."""

from typing import Any

import numpy as np
from mindspore import Parameter, Tensor, ops

from msrl_algos_ac.on_policy.model import ActorCritic
from msrl_algos_common.updates import Loss

__all__ = ["ActorCriticLoss", "PPOLoss"]

WEIGHTS = ("value_weight", "entropy_weight")
"""The Parameters of a loss that come from the config, and so are no part of a checkpoint."""


def average(values: Tensor, share: Tensor | None) -> Tensor:
    """Return the mean of `values` `[B]`. `share` gives each row's part in it, 0 for padding; None means equal parts."""
    return values.mean() if share is None else (values * share).sum()


def standardised(advantage: Tensor, share: Tensor | None) -> Tensor:
    """Return `advantage` `[B]` with mean 0 and deviation 1. A single row has neither, and is left as it is."""
    if advantage.shape[0] == 1:
        return advantage
    centred = advantage - average(advantage, share)
    scaled = centred / (ops.sqrt(average(ops.square(centred), share)) + 1e-8)
    return scaled if share is None else ops.select(share < 1, scaled, advantage)


def clipped_loss(ratio: Tensor, advantage: Tensor, clip: Tensor) -> Tensor:
    """Return -L^CLIP for each row: eq. 7 of Schulman et al. 2017, arXiv:1707.06347. Rows are `[B]`."""
    # The minimum takes the clipped ratio only where it has moved too far in the direction that the advantage favours.
    limit = 1 + ops.sign(advantage) * clip
    return -ops.select((ratio - limit) * advantage > 0, limit, ratio) * advantage


class ActorCriticLoss(Loss):
    """The actor-critic loss: the policy gradient loss, plus the value loss, minus an entropy bonus.

    It returns the loss and then the figures to log, all named in `terms`. The weights of the terms are Parameters
    that are not trained: as constants, each new value would need a new graph.
    """

    terms: tuple[str, ...] = ("loss", "policy_loss", "value_loss", "entropy")
    reads: tuple[str, ...] = ("mask", "choice", "log_prob", "advantage", "target", "share", "clip")

    def __init__(self, model: ActorCritic, config: Any) -> None:
        super().__init__(model, config)
        self.normalize = config.normalize_advantages is True
        self.rewards_entropy = config.entropy_weight > 0
        self.value_weight, self.entropy_weight = (
            Parameter(Tensor(np.array(getattr(config, name), np.float32)), name, requires_grad=False)
            for name in WEIGHTS
        )

    def construct(
        self,
        seen: Any,
        mask: Tensor | None,
        choice: Tensor,
        old_log_prob: Tensor,
        advantage: Tensor,
        target: Tensor,
        share: Tensor | None,
        clip: Tensor | None,
    ) -> tuple[Tensor, ...]:
        outputs, value = self.model.outputs_and_value(seen)
        log_prob, entropies = self.model.actions.score(outputs, mask, choice)
        if self.normalize:
            advantage = standardised(advantage, share)
        losses, extra = self.policy_loss(log_prob, old_log_prob, advantage, clip)
        policy_loss, entropy = average(losses, share), average(entropies, share)
        error = ops.zeros_like(target) if value is None else value - target
        value_loss = average(ops.square(error), share)
        loss = policy_loss + self.value_weight * value_loss
        if self.rewards_entropy:
            loss = loss - self.entropy_weight * entropy
        return (loss, policy_loss, value_loss, entropy) + extra  # noqa: RUF005 (a graph cannot unpack into a tuple)

    def policy_loss(
        self, log_prob: Tensor, old_log_prob: Tensor, advantage: Tensor, clip: Any
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        """Return each row's loss `[B]`, and any further scalars to log. Only `log_prob` carries a gradient."""
        return -log_prob * advantage, ()


class PPOLoss(ActorCriticLoss):
    """PPO's clipped loss. It also returns `kl`, the approximate KL divergence from the policy of the rollout."""

    terms = (*ActorCriticLoss.terms, "kl", "clip_fraction")

    def policy_loss(
        self, log_prob: Tensor, old_log_prob: Tensor, advantage: Tensor, clip: Any
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        log_ratio = ops.clamp(log_prob - old_log_prob, max=20.0)  # an overflow times a gradient of 0 would be NaN
        ratio = ops.exp(log_ratio)
        clipped = (ops.abs(ratio - 1) > clip).astype(ratio.dtype)
        return clipped_loss(ratio, advantage, clip), ((ratio - 1 - log_ratio).mean(), clipped.mean())

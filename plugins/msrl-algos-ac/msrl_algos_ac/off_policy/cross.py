"""CrossQ: SAC without target networks. Batch renormalisation keeps its critics stable."""

from typing import Any

from mindspore import Tensor, nn, ops

from msrl_algos_ac.off_policy.critics import CriticLoss
from msrl_algos_ac.off_policy.renormalization import renormalized
from msrl_algos_ac.off_policy.soft import SoftLearner, SoftModel

__all__ = ["CrossLearner", "CrossLoss", "CrossModel"]


class CrossModel(SoftModel):
    """CrossQ's networks: those of SAC, with batch renormalisation before each dense layer."""

    has_targets = False

    def actor_head(self, inputs: int, outputs: int, config: Any) -> nn.Cell:
        head = super().actor_head(inputs, outputs, config)
        return renormalized(head, config.renorm_momentum, config.renorm_warm_up) if config.renorm_actor else head

    def critic_head(self, inputs: int, config: Any) -> nn.Cell:
        head = super().critic_head(inputs, config)
        return renormalized(head, config.renorm_momentum, config.renorm_warm_up, fold=True)


class CrossLoss(CriticLoss):
    """CrossQ's critic loss: SAC's, with targets from the critics themselves instead of target networks.

    Steps and their successors pass through the critics as one batch. Apart, each half would be normalised by its own
    statistics, and their values could not be compared.
    """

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
        model, rows = self.model, choice.shape[0]
        following = model.prepare(next_observation)
        next_choice, log_prob = model.sample(following, noise, next_mask)
        both = model.critics.values(
            _joined(model.prepare(observation), following), _joined(choice, ops.stop_gradient(next_choice))
        )
        future = model.critics.combine([each[rows:] for each in both]) - ops.exp(model.log_temperature) * log_prob
        return self.regress([each[:rows] for each in both], ops.stop_gradient(reward + discount * future), weight)


class CrossLearner(SoftLearner):
    """CrossQ's learner. A network uses batch statistics in its own update, and running statistics in the other's."""

    critic_loss_type = CrossLoss


def _joined(first: Any, second: Any) -> Any:
    """Return the rows of `first` and then those of `second`, which are both tensors or both tuples of them."""
    if isinstance(first, tuple):
        return tuple([ops.concat((first[i], second[i]), 0) for i in range(len(first))])
    return ops.concat((first, second), 0)

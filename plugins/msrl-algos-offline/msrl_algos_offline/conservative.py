"""Conservative Q-learning: eq. 4 of Kumar et al. 2020, arXiv:2006.04779."""

import math
from collections.abc import Mapping
from typing import Any

from mindspore import Tensor, nn, ops

from msrl_algos_ac.off_policy.critics import CriticLoss
from msrl_algos_ac.off_policy.soft import SoftLearner, SoftModel
from msrl_algos_common.distributions import masked
from msrl_algos_common.noise import Noise
from msrl_algos_common.replay import Batch
from msrl_algos_dqn.learner import QLoss, td_target
from msrl_algos_offline.learner import OfflineLearner
from msrl_core.seeding import derive_seed

__all__ = ["CONTINUOUS_WEIGHT", "ConservativeLoss", "ConservativeModel", "DiscreteConservativeLoss"]

DISCRETE_WEIGHT = 1.0
CONTINUOUS_WEIGHT = 5.0
"""With less, a continuous policy can end far below the one good controller that made its logs."""


class DiscreteConservativeLoss(QLoss):
    """CQL's loss for discrete actions: double DQN's, plus the logsumexp of the legal Q-values minus the logged one."""

    reads: tuple[str, ...] = ("mask", "choice", "reward", "discount", "next_observation", "next_mask")
    terms: tuple[str, ...] = ("loss", "q_value", "conservative_gap")

    def __init__(self, model: Any, config: Any) -> None:
        super().__init__(model, config)
        self.conservative_weight = DISCRETE_WEIGHT if config.conservative_weight is None else config.conservative_weight

    def construct(  # type: ignore[override]
        self,
        observation: Any,
        mask: Tensor | None,
        choice: Tensor,
        reward: Tensor,
        discount: Tensor,
        next_observation: Any,
        next_mask: Tensor | None,
    ) -> tuple[Tensor, ...]:
        model = self.model
        values, column = model.online(model.prepare(observation)), model.actions.number(choice)
        taken = ops.gather_elements(values, 1, column).reshape(-1)
        gap = -ops.gather_elements(ops.log_softmax(masked(values, model.actions.legal(mask))), 1, column).mean()
        following, legal = model.prepare(next_observation), model.actions.legal(next_mask)
        error = taken - td_target(reward, discount, model.target(following), model.online(following), legal)
        return 0.5 * ops.square(error).mean() + self.conservative_weight * gap, taken.mean(), gap


class DiscreteConservativeLearner(OfflineLearner):
    loss_type = DiscreteConservativeLoss

    def targets_and_sources(self) -> tuple[list[nn.Cell], list[nn.Cell]]:
        return [self.model.target], [self.model.online]


class ConservativeModel(SoftModel):
    """SAC's networks, with no entropy in the critics' target."""

    def next_value(self, prepared: Any, noise: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.target_critics(prepared, self.sample(prepared, noise)[0])


class ConservativeLoss(CriticLoss):
    """CQL's critic loss for continuous actions: SAC's, plus the logsumexp of Q minus the logged action's Q.

    The logsumexp is estimated by importance sampling: from the policy here, the policy at the next observation, and
    the uniform distribution. All are valued at this observation.
    """

    terms: tuple[str, ...] = ("loss", "q_value", "conservative_gap")

    def __init__(self, model: ConservativeModel, config: Any) -> None:
        super().__init__(model, config)
        weight = config.conservative_weight
        self.conservative_weight = CONTINUOUS_WEIGHT if weight is None else weight
        self.samples, self.size = config.action_samples, model.actions.size

    def construct(  # type: ignore[override]
        self,
        observation: Any,
        choice: Tensor,
        reward: Tensor,
        discount: Tensor,
        next_observation: Any,
        next_mask: None,
        weight: None,
        noise: Tensor,
        normal: Tensor,
        uniform: Tensor,
    ) -> tuple[Tensor, ...]:
        """`normal` is `[2 * samples * B, features]`, and `uniform` half as long."""
        model, rows = self.model, choice.shape[0]
        prepared, following = model.prepare(observation), model.prepare(next_observation)
        target = ops.stop_gradient(reward + discount * model.next_value(following, noise))
        drawn, log_density = self.propose(model.actor(prepared), model.actor(following), normal, uniform)
        choices = ops.concat((choice, ops.stop_gradient(drawn)), 0)
        values = [self.value_all(critic, prepared, choices).reshape(-1, rows) for critic in model.critics.each]
        squares = ops.addn([ops.square(each[0] - target) for each in values])
        weighted = [each[1:] - ops.stop_gradient(log_density).reshape(-1, rows) for each in values]
        gap = ops.addn([(ops.logsumexp(weighted[i], 0) - values[i][0]).mean() for i in range(len(values))])
        gap = gap / len(values) - math.log(3 * self.samples)
        loss = squares.mean() + len(values) * self.conservative_weight * gap
        return loss, ops.sqrt(squares / len(values)), values[0][0].mean(), gap

    def propose(self, here: Tensor, there: Tensor, normal: Tensor, uniform: Tensor) -> tuple[Tensor, Tensor]:
        """Return the sampled choices `[3 * samples * B, features]` and their log-densities, from actor outputs."""
        outputs = ops.tile(ops.concat((here, there), 0), (self.samples, 1))
        own, log_density = self.model.sample_continuous(outputs, normal)
        flat = ops.zeros_like(uniform[:, 0]) - self.size * math.log(2)
        return ops.concat((own, 2 * uniform - 1), 0), ops.concat((log_density, flat), 0)

    def value_all(self, critic: Any, prepared: Any, choices: Tensor) -> Tensor:
        """Return Q for each of several choices a row. An encoder that sees no action runs only once."""
        times = 1 + 3 * self.samples
        if critic.encoder.sees_action:
            return critic(tuple([ops.tile(leaf, (times,) + (1,) * (leaf.ndim - 1)) for leaf in prepared]), choices)
        return critic.from_features(ops.tile(critic.encoder(prepared), (times, 1)), choices)


class ConservativeLearner(SoftLearner):
    critic_loss_type = ConservativeLoss

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params)
        rows, size = self.config.action_samples * self.config.batch_size, self.model.actions.size
        self._normal = Noise("gaussian", (2 * rows, size), derive_seed(params["seed"], "normal"))
        self._uniform = Noise("uniform", (rows, size), derive_seed(params["seed"], "uniform"))

    def critic_inputs(self, batch: Batch) -> tuple[Any, ...]:
        return *super().critic_inputs(batch), self._normal.values, self._uniform.values

    def update(self) -> None:
        self._normal.draw()
        self._uniform.draw()
        super().update()

    def state_parts(self) -> Mapping[str, Any]:
        return {**super().state_parts(), "normal": self._normal, "uniform": self._uniform}

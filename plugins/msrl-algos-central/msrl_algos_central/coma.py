"""COMA's networks and loss."""

from collections.abc import Mapping
from typing import Any

from mindspore import Tensor, nn, ops

from msrl_algos_common.distributions import Categorical
from msrl_algos_common.mixed import Mixed
from msrl_algos_common.model import Model
from msrl_algos_common.on_policy.learner import RolloutLearner
from msrl_algos_common.updates import Loss

__all__ = ["COMALearner", "COMALoss", "COMAModel"]


def counterfactual_advantage(q_values: Tensor, probabilities: Tensor, choice: Tensor) -> Tensor:
    """Return the chosen action's Q less the policy's mean Q, `[B]`: eq. 4 of Foerster et al. 2018, arXiv:1705.08926.

    `q_values` and `probabilities` are `[B, actions]`, and `choice` is `[B, 1]`.
    """
    return ops.gather_elements(q_values, 1, choice).reshape(-1) - (probabilities * q_values).sum(1)


class COMAModel(Model):
    """COMA's networks. The critic's Q is the state value, plus a term for the others' actions, plus an advantage.

    If each action's output had to learn the first two by itself, those of rare actions would lag behind, and the
    policy would follow that lag instead of the advantages.
    """

    noise, value_reads_mask, queries = "gumbel", False, ("value", "probabilities")

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params, orthogonal=True)
        config, mlp = params["config"], self.layers.mlp
        self.actions, self.coding = Categorical(self.spaces.action), Mixed(self.spaces.action, None)
        self.noise_size = size = self.actions.size
        encoder, self.central = self.encoder(), self.encoder(central=True, network=config.critic_network)
        self.actor = nn.SequentialCell(encoder, mlp(encoder.size, config.hidden, size, last_gain=0.01))
        self.state_head = mlp(self.central.size, config.hidden, 1)
        inputs = self.central.size + params["agent_count"] * size
        self.action_head = mlp(inputs, config.hidden, 1 + size, last_gain=0.01)

    def choose(self, seen: Any, mask: Tensor | None, noise: Tensor | None, exploration: Tensor | None) -> Tensor:
        return self.actions.choose(self.actor(self.prepare(seen)), mask, noise)

    def log_prob(self, seen: Any, mask: Tensor | None, choice: Tensor) -> Tensor:
        """Return the log-probability `[B]` of `choice`."""
        return self.actions.score(self.actor(self.prepare(seen)), mask, choice)[0]

    def probabilities(self, seen: Any, mask: Tensor | None) -> Tensor:
        """Return the probability of each action."""
        return self.actions.probabilities(self.actor(self.prepare(seen)), mask)

    def value(self, seen: Any, mask: Tensor | None) -> Tensor:
        """Return the value of the state, `[B]`."""
        return self.state_head(self.central(self.prepare(seen))).reshape(-1)

    def critic(self, seen: Any, others: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return `value`; the baseline `[B]`, given the others' choices; and each action's Q, up to a constant."""
        features = self.central(self.prepare(seen))
        encoded = self.coding.flags(others.reshape(-1, 1)).reshape(others.shape[0], -1)
        value, outputs = self.state_head(features).reshape(-1), self.action_head(ops.concat((features, encoded), 1))
        return value, ops.stop_gradient(value) + outputs[:, 0], outputs[:, 1:]


class COMALoss(Loss):
    """The policy gradient with the counterfactual advantage, plus the critic's squared errors, less an entropy bonus.

    An agent with one legal action, as a dead one has, gets an advantage of 0 and so trains only the critic.
    """

    terms: tuple[str, ...] = ("loss", "policy_loss", "value_loss", "q_loss", "entropy")
    reads: tuple[str, ...] = ("mask", "choice", "others", "target", "entropy_weight")

    def construct(
        self, seen: Any, mask: Tensor | None, choice: Tensor, others: Tensor, target: Tensor, entropy_weight: Tensor
    ) -> tuple[Tensor, ...]:
        model = self.model
        logits = model.actor(model.prepare(seen))
        value, baseline, q_values = model.critic(seen, others)
        log_prob, entropies = model.actions.score(logits, mask, choice)
        probabilities = ops.stop_gradient(model.actions.probabilities(logits, mask))
        advantage = counterfactual_advantage(q_values, probabilities, choice)
        policy_loss, entropy = -(log_prob * ops.stop_gradient(advantage)).mean(), entropies.mean()
        value_loss = ops.square(value - target).mean()
        q_loss = ops.square(baseline + advantage - target).mean()
        return policy_loss + value_loss + q_loss - entropy_weight * entropy, policy_loss, value_loss, q_loss, entropy


class COMALearner(RolloutLearner):
    """COMA's learner, whose value targets are the rollout's TD(lambda) returns."""

    loss_type, recorded = COMALoss, ("others",)

"""MADDPG's networks, losses and learner."""

from collections.abc import Mapping, Sequence
from typing import Any

from mindspore import Tensor, nn, ops

from msrl_algos_common.distributions import Box
from msrl_algos_common.layers import Layers
from msrl_algos_common.mixed import Mixed
from msrl_algos_common.model import Model
from msrl_algos_common.noise import Noise
from msrl_algos_common.off_policy import ReplayLearner
from msrl_algos_common.replay import Batch
from msrl_algos_common.updates import Loss, named_terms, own_parameters

__all__ = ["ActorLoss", "CriticLoss", "MADDPGLearner", "MADDPGModel"]


class CentralCritic(nn.Cell):
    """Gives an agent's Q `[B]` from what it sees, the global state, its own action and the others' actions.

    Its own action has a first layer to itself, so that the actor's update takes no gradient for the other inputs.
    """

    def __init__(self, encoder: nn.Cell, own: int, others: int, hidden: Sequence[int], layers: Layers) -> None:
        super().__init__()
        first, *rest = layers.mlp(encoder.size + others, hidden, 1)
        self.encoder, self.context, self.own = encoder, first, layers.dense(own, first.out_channels)
        self.head = nn.SequentialCell(rest)

    def construct(self, prepared: Any, own: Tensor, others: Tensor) -> Tensor:
        return self.head(self.context(ops.concat((self.encoder(prepared), others), 1)) + self.own(own)).reshape(-1)


class CategoricalCritic(nn.Cell):
    """A central critic for one discrete action, with an output for each of its values.

    Q is then linear in the one-hot action. Otherwise its slope there can point away from a better action, for good.
    """

    def __init__(self, encoder: nn.Cell, own: int, others: int, hidden: Sequence[int], layers: Layers) -> None:
        super().__init__()
        self.encoder, self.head = encoder, layers.mlp(encoder.size + others, hidden, own)

    def construct(self, prepared: Any, own: Tensor, others: Tensor) -> Tensor:
        return (self.head(ops.concat((self.encoder(prepared), others), 1)) * own).sum(1)


class MADDPGModel(Model):
    """MADDPG's networks. The actor outputs the logits of any discrete actions, then the continuous ones before tanh."""

    noise = "gaussian"

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params)
        config, space = params["config"], self.spaces.action
        box: Any = Box(space.continuous) if space.continuous else None
        self.actions: Any = Mixed(space.categories, box) if space.categories else box
        self.logits, size = self.actions.logits if space.categories else 0, self.actions.size
        self.noise_size, self.exploration = self.actions.noise_size, config.noise_scale
        self.random_share = config.random_share
        encoder, central = self.encoder(), self.encoder(central=True, network=config.critic_network)
        self.actor = nn.SequentialCell(encoder, self.layers.mlp(encoder.size, config.hidden, size))
        critic = CategoricalCritic if space.is_discrete and len(space.sizes) == 1 else CentralCritic
        self.critic = critic(central, size, params["agent_count"] * size, config.hidden, self.layers)
        self.target_actor, self.target_critic = self.target_of(self.actor), self.target_of(self.critic)

    def choose(self, seen: Any, mask: Tensor | None, noise: Tensor | None, exploration: Tensor | None) -> Tensor:
        return self.choice_of(self.actor(self.prepare(seen)), mask, noise, exploration)

    def choose_at_random(self, seen: Any, mask: Tensor | None, noise: Tensor, exploration: Tensor) -> Tensor:
        return self.actions.choose_uniformly(mask, noise)

    def target_choice(self, seen: Any, mask: Tensor | None) -> Tensor:
        """Return the target actor's best choice."""
        return self.choice_of(self.target_actor(self.prepare(seen)), mask, None, None)

    def choice_of(self, outputs: Tensor, mask: Tensor | None, noise: Tensor | None, scale: Tensor | None) -> Tensor:
        """With `noise`, sample the discrete features and add `scale` times it to the continuous ones."""
        continuous = None
        if self.logits < self.actions.size:
            continuous = ops.tanh(outputs[:, self.logits :])
            if noise is not None:
                continuous = ops.clamp(continuous + scale * noise[:, 2 * self.logits :], -1.0, 1.0)
        if not self.logits:
            return continuous
        if noise is not None:  # a saturated actor would never show the critic its other actions
            own = self.actions.probabilities(outputs, mask)
            uniform = self.actions.probabilities(ops.zeros_like(outputs), mask)
            outputs = ops.log(own + self.random_share * (uniform - own) + 1e-20)
        return self.actions.join(self.actions.choose_categories(outputs, mask, noise), continuous)

    def encode(self, choices: Tensor) -> Tensor:
        """Return `[B, features]` or `[B, agents, features]` as the critic's input, with discrete features one-hot."""
        encoded = self.actions.one_hot(choices.reshape(-1, choices.shape[-1])) if self.logits else choices
        return encoded.reshape(choices.shape[0], -1)

    def relaxed(self, outputs: Tensor, mask: Tensor | None, gumbel: Tensor | None) -> Tensor:
        """Return the actor's action as the critic's input, in a form that passes gradients back to `outputs`.

        A discrete feature is a straight-through Gumbel-softmax sample: Jang et al. 2017, arXiv:1611.01144.
        """
        if not self.logits:
            return ops.tanh(outputs)
        scores = outputs[:, : self.logits] + gumbel
        soft = self.actions.probabilities(scores, mask)
        sample = self.actions.flags(self.actions.choose_categories(scores, mask, None))
        sample = ops.stop_gradient(sample - soft) + soft
        if self.logits == self.actions.size:
            return sample
        return ops.concat((sample, ops.tanh(outputs[:, self.logits :])), 1)


class CriticLoss(Loss):
    """The squared error of an agent's Q against its own reward: eq. 6 of Lowe et al. 2017, arXiv:1706.02275."""

    terms: tuple[str, ...] = ("loss", "q_value")

    def construct(
        self,
        seen: Any,
        choice: Tensor,
        others: Tensor,
        reward: Tensor,
        discount: Tensor,
        next_seen: Any,
        next_choice: Tensor,
        next_others: Tensor,
    ) -> tuple[Tensor, ...]:
        model = self.model
        future = model.target_critic(model.prepare(next_seen), model.encode(next_choice), model.encode(next_others))
        value = model.critic(model.prepare(seen), model.encode(choice), model.encode(others))
        return ops.square(value - ops.stop_gradient(reward + discount * future)).mean(), value.mean()


class ActorLoss(Loss):
    """Minus the Q of the replayed joint action with only the agent's own part replaced: eq. 5 of the same paper."""

    terms: tuple[str, ...] = ("actor_loss", "mean_square_output")

    def __init__(self, model: MADDPGModel, config: Any) -> None:
        super().__init__(model, config)
        self.penalty = config.output_penalty

    def construct(self, seen: Any, mask: Tensor | None, others: Tensor, gumbel: Tensor | None) -> tuple[Tensor, ...]:
        model, prepared = self.model, self.model.prepare(seen)
        outputs = model.actor(prepared)
        value = model.critic(prepared, model.relaxed(outputs, mask, gumbel), model.encode(others))
        size = ops.square(outputs).mean()
        return self.penalty * size - value.mean(), size


class MADDPGLearner(ReplayLearner):
    """Updates one policy's critic, then its actor, then their targets. Its batches come from a `JointReplay`."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params)
        model, rows = self.model, self.config.batch_size * self.model.spaces.observation["agent"].num_values
        self._losses = {"critic": self.make_loss(CriticLoss), "actor": self.make_loss(ActorLoss, "actor_loss")}
        self._descents = {
            name: self.make_descent(getattr(model, name), loss=loss) for name, loss in self._losses.items()
        }
        self._gumbel = Noise("gumbel", (rows, model.logits), params["seed"]) if model.logits else None

    def bind(self, batch: Batch) -> None:
        model, replay, gumbel = self.model, self.experience, self._gumbel
        outcome = batch.reward, batch.discount, batch.next_observation, replay.next_choice, replay.next_others
        inputs = {
            "critic": (batch.choice, replay.others, *outcome),
            "actor": (self.mask, replay.others, gumbel and gumbel.values),
        }
        self._calls = [gumbel.draw] if gumbel else []
        for name, loss in self._losses.items():
            run, outputs = self.bind_update(loss, self._descents[name], batch.observation, *inputs[name])
            self._calls.append(run)
            self.logged |= named_terms(loss, outputs)
        self._calls.append(self.bind_targets([model.target_actor, model.target_critic], [model.actor, model.critic]))

    def update(self) -> None:
        for call in self._calls:
            call()

    def state_parts(self) -> Mapping[str, Any]:
        optimizers = {name: descent.state_parts() for name, descent in self._descents.items()}
        losses = {name: own_parameters(loss, self.model) for name, loss in self._losses.items()}
        return {**super().state_parts(), "optimizers": optimizers, "losses": losses, "gumbel": self._gumbel}

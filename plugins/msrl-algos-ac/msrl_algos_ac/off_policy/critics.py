"""The networks, critic loss and update order that DDPG, TD3, SAC, TQC and CrossQ share."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
from mindspore import Parameter, Tensor, nn, ops

from msrl_algos_ac.metrics import action_bias, has_bounded_actions
from msrl_algos_common.components import chosen
from msrl_algos_common.distributions import Box
from msrl_algos_common.mixed import Mixed
from msrl_algos_common.model import Model
from msrl_algos_common.noise import Noise
from msrl_algos_common.off_policy import ReplayLearner, weighted_mean
from msrl_algos_common.replay import Batch
from msrl_algos_common.updates import Loss, named_terms, own_parameters
from msrl_core.arrays import Array
from msrl_core.environment import Space

__all__ = ["ContinuousLearner", "ContinuousModel", "CriticLoss", "Critics", "Network"]


class Network(nn.Cell):
    """An encoder and hidden layers."""

    def __init__(self, encoder: nn.Cell, head: nn.Cell) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def construct(self, prepared: Any) -> Tensor:
        return self.head(self.encoder(prepared))


class Critic(Network):
    """Gives Q `[B]`. The choice joins the encoder's input if that `sees_action`, and otherwise its features."""

    def construct(self, prepared: Any, choice: Tensor) -> Tensor:  # type: ignore[override]
        if self.encoder.sees_action:
            return self.head(self.encoder(prepared + (choice,))).reshape(-1)  # noqa: RUF005 (a graph cannot unpack)
        return self.from_features(self.encoder(prepared), choice)

    def from_features(self, features: Tensor, choice: Tensor) -> Tensor:
        """Return Q from the encoder's features."""
        return self.head(ops.concat((features, choice), 1)).reshape(-1)


class Critics(nn.Cell):
    """One or two Q-networks. Calling it returns their minimum, `[B]`, which reduces overestimation.

    Args:
        mixed: If the choices have discrete features, their distribution. Critics see those features one-hot.
    """

    def __init__(self, networks: list[Critic], mixed: Mixed | None = None) -> None:
        super().__init__()
        self.mixed = mixed
        self.each, encoders = nn.CellList(networks), [network.encoder for network in networks]
        # Decided here: MindSpore's compiler fails, now and then, on a condition that indexes a CellList.
        self.shares_features = len(encoders) > 1 and encoders[0] is encoders[1] and not encoders[0].sees_action

    def construct(self, prepared: Any, choice: Tensor) -> Tensor:
        return self.combine(self.values(prepared, choice))

    def combine(self, values: list[Tensor]) -> Tensor:
        """Return one value `[B]` from each critic's estimate."""
        return values[0] if len(values) == 1 else ops.minimum(values[0], values[1])

    def values(self, prepared: Any, choice: Tensor) -> list[Tensor]:
        """Return each estimate `[B]`."""
        if self.mixed is not None:
            choice = self.mixed.one_hot(choice)
        if self.shares_features:
            features = self.each[0].encoder(prepared)
            return [critic.from_features(features, choice) for critic in self.each]
        return [critic(prepared, choice) for critic in self.each]


class ContinuousModel(Model):
    """The base model of off-policy actor-critics, with actions in [-1, 1]. Subclasses write `choose` and `next_value`.

    With memory the critics share one. With `share_encoder` the actor reads theirs, and only their loss trains it.

    Attributes:
        critics_type: What holds the critics and combines their estimates.
        has_targets: Whether there are `target_critics`.
    """

    queries: tuple[str, ...] = ("value",)
    critics_type: type[Critics] = Critics
    has_targets = True

    def __init__(self, params: Mapping[str, Any], outputs_per_feature: int, critics: int) -> None:
        super().__init__(params)
        config, space = params["config"], self.spaces.action
        box: Any = Box(space.continuous) if space.continuous else None
        mixed = Mixed(space.categories, box) if space.categories else None
        self.actions: Any = box if mixed is None else mixed
        self.noise_size, size = self.actions.noise_size, self.actions.size
        self.logits = 0 if mixed is None else mixed.logits
        if mixed is not None:
            self.critic_actions = Space(size, np.float32, -1, 1)
        outputs = self.logits + outputs_per_feature * (size - self.logits)
        encoder = self.encoder()
        self.actor = Network(encoder, self.actor_head(encoder.size, outputs, config))
        if (widths := chosen(config, "critic_hidden")) is not None:
            config = attrs.evolve(config, hidden=widths)
        networks: list[Critic] = []
        for _ in range(critics):
            if not (config.share_encoder or (networks and self.memory_size)):
                encoder = self.encoder(network=config.critic_network, action=True)
            networks.append(Critic(encoder, self.critic_head(encoder.size + size * (not encoder.sees_action), config)))
        self.critics = self.critics_type(networks, mixed)
        if self.has_targets:
            self.target_critics = self.target_of(self.critics)

    def actor_head(self, inputs: int, outputs: int, config: Any) -> nn.Cell:
        """Return the actor's layers after its encoder."""
        return self.layers.mlp(inputs, config.hidden, outputs)

    def critic_head(self, inputs: int, config: Any) -> nn.Cell:
        """Return a critic's layers from `inputs` features to one value. `config.hidden` has the critics' widths."""
        return self.layers.mlp(inputs, config.hidden, 1)

    def targets_and_sources(self) -> tuple[list[nn.Cell], list[nn.Cell]]:
        """Return the target networks, and those that they follow."""
        return [self.target_critics], [self.critics]

    def choose_at_random(self, seen: Any, mask: Tensor | None, noise: Tensor, exploration: Tensor) -> Tensor:
        return self.actions.choose_uniformly(mask, noise)

    def value(self, seen: Any, mask: Tensor | None) -> Tensor:
        """Return the critics' estimate for the policy's own action."""
        return self.critics(self.prepare(seen), self.choose(seen, mask, None, None))

    def next_value(self, prepared: Any, noise: Tensor) -> Tensor:
        """Return the value `[B]` that a target bootstraps from. `noise` is standard normal, `[B, noise_size]`.

        If actions are masked, it is given the mask as a third argument.
        """
        raise NotImplementedError


class CriticLoss(Loss):
    """Returns the critics' summed squared errors, each row's absolute TD error, and the first critic's mean value."""

    terms: tuple[str, ...] = ("loss", "q_value")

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
        inputs = (noise,) if next_mask is None else (noise, next_mask)
        target = ops.stop_gradient(reward + discount * model.next_value(model.prepare(next_observation), *inputs))
        return self.regress(model.critics.values(model.prepare(observation), choice), target, weight)

    def regress(self, values: list[Tensor], target: Tensor, weight: Tensor | None) -> tuple[Tensor, ...]:
        """Return the loss's results for each critic's values and their target."""
        squares = ops.addn([ops.square(value - target) for value in values])
        return weighted_mean(squares, weight), ops.sqrt(squares / len(values)), values[0].mean()


class ContinuousLearner(ReplayLearner):
    """Updates the critics, and after every `policy_delay` such updates the actor and then the targets.

    Attributes:
        critic_loss_type, actor_loss_type: They take `critic_inputs` and `actor_inputs`.
        noise: Standard normal noise for the two losses, which `noise.draw()` renews.
        update_critics, update_actor, move_targets: The bound steps.
    """

    critic_loss_type: type[Loss] = CriticLoss
    actor_loss_type: type[Loss]

    def __init__(self, params: Mapping[str, Any], *more_weights: Parameter) -> None:
        super().__init__(params)
        model, config = self.model, self.config
        self._critic_loss, self._actor_loss = (
            self.make_loss(self.critic_loss_type),
            self.make_loss(self.actor_loss_type, "actor_loss"),
        )
        self._critic_descent = self.make_descent(model.critics, loss=self._critic_loss)
        actor = model.actor.head if config.share_encoder else model.actor
        self._actor_descent = self.make_descent(actor, *more_weights, loss=self._actor_loss)
        self.noise = Noise("gaussian", (2, config.batch_size, model.noise_size), params["seed"])
        self._delay: int = getattr(config, "policy_delay", 1)
        self._choices: Array | None = None

    def critic_inputs(self, batch: Batch) -> tuple[Any, ...]:
        """Return what the critics' loss takes: the batch, and noise."""
        return *batch, self.noise.values[0]

    def actor_inputs(self, batch: Batch) -> tuple[Any, ...]:
        """Return what the actor's loss takes: the observation, noise and any mask."""
        return batch.observation, self.noise.values[1], *([] if self.mask is None else [self.mask])

    def bind(self, batch: Batch) -> None:
        model = self.model
        self._choices = batch.choice if has_bounded_actions(model.spaces) else None
        self.update_critics = self.bind_td_update(self._critic_loss, self._critic_descent, *self.critic_inputs(batch))
        step, outputs = self.bind_update(self._actor_loss, self._actor_descent, *self.actor_inputs(batch))
        figures = named_terms(self._actor_loss, outputs)

        def update_actor() -> None:
            step()
            self.logged |= figures

        self.update_actor = update_actor
        self.move_targets = self.bind_targets(*model.targets_and_sources()) if model.has_targets else lambda: None

    def update(self) -> None:
        self.noise.draw()
        self.update_critics()
        if self.progress.updates % self._delay == 0:
            self.update_actor()
            self.move_targets()

    def metrics(self) -> dict[str, float]:
        if (choices := self._choices) is None:
            return super().metrics()
        return super().metrics() | {"action_bias": action_bias(choices.reshape(len(choices), -1))}

    def state_parts(self) -> Mapping[str, Any]:
        optimizers = {"critics": self._critic_descent.state_parts(), "actor": self._actor_descent.state_parts()}
        losses = {"loss": self._critic_loss, "actor_loss": self._actor_loss}
        own = {name: own_parameters(loss, self.model) for name, loss in losses.items()}
        return {**super().state_parts(), **optimizers, **own, "noise": self.noise}

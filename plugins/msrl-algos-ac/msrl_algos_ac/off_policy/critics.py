"""What ddpg, td3 and sac share: the networks, the critics' loss, and the order of updates."""

from collections.abc import Mapping, Sequence
from typing import Any

from mindspore import Parameter, Tensor, nn, ops

from msrl_algos_common.distributions import Box
from msrl_algos_common.model import Model
from msrl_algos_common.noise import Noise
from msrl_algos_common.off_policy import ReplayLearner, weighted_mean
from msrl_algos_common.replay import Batch
from msrl_algos_common.updates import Descent, Follow, Update, frozen_copy
from msrl_core.arrays import Array


class Network(nn.Cell):
    """An encoder and hidden layers. A critic's also take the choice."""

    def __init__(self, model: Model, hidden: Sequence[int], choice_size: int, outputs: int) -> None:
        super().__init__()
        self.encoder = model.encoder()
        self.head = model.layers.mlp(self.encoder.size + choice_size, hidden, outputs)

    def construct(self, prepared: tuple[Tensor, ...], choice: Tensor | None = None) -> Tensor:
        features = self.encoder(prepared)
        return self.head(features if choice is None else ops.concat((features, choice), 1))


class Critics(nn.Cell):
    """One or two estimates of Q. Calling it gives the lower, `[B]`, which curbs overestimates."""

    def __init__(self, networks: list[Network]) -> None:
        super().__init__()
        self.each = nn.CellList(networks)

    def construct(self, prepared: tuple[Tensor, ...], choice: Tensor) -> Tensor:
        values = [critic(prepared, choice).reshape(-1) for critic in self.each]
        return values[0] if len(values) == 1 else ops.minimum(values[0], values[1])


class ContinuousModel(Model):
    """Choices run from -1 to 1, during warm-up too. A subclass writes `choose` and `next_value`."""

    queries = ("value",)

    def __init__(self, params: Mapping[str, Any], outputs_per_feature: int, critics: int) -> None:
        super().__init__(params)
        self.actions, hidden = Box(self.spaces.action), params["config"].hidden
        self.noise_size = size = self.actions.size
        self.actor = Network(self, hidden, 0, outputs_per_feature * size)
        self.critics = Critics([Network(self, hidden, size, 1) for _ in range(critics)])
        self.target_critics = frozen_copy(self.critics)

    def choose_at_random(self, seen: Any, mask: None, noise: Tensor, exploration: Tensor) -> Tensor:
        return 2 * noise - 1

    def value(self, seen: Any, mask: None) -> Tensor:
        """Return the critics' estimate for the policy's own action."""
        return self.critics(self.prepare(seen), self.choose(seen, None, None, None))

    def next_value(self, prepared: tuple[Tensor, ...], noise: Tensor) -> Tensor:
        """Return the value `[B]` that a target bootstraps from. `noise` is standard normal, shaped like a choice."""
        raise NotImplementedError


class CriticLoss(nn.Cell):
    """Returns the critics' summed squared errors, each row's absolute TD error, and the first critic's mean value."""

    def __init__(self, model: ContinuousModel) -> None:
        super().__init__(auto_prefix=False)
        self.model = model

    def construct(
        self,
        observation: Any,
        choice: Tensor,
        reward: Tensor,
        discount: Tensor,
        next_observation: Any,
        next_mask: None,
        weight: Tensor | None,
        noise: Tensor,
    ) -> tuple[Tensor, ...]:
        model = self.model
        target = ops.stop_gradient(reward + discount * model.next_value(model.prepare(next_observation), noise))
        prepared = model.prepare(observation)
        values = [critic(prepared, choice).reshape(-1) for critic in model.critics.each]
        squares = ops.addn([ops.square(value - target) for value in values])
        return weighted_mean(squares, weight), ops.sqrt(squares / len(values)), values[0].mean()


class ContinuousLearner(ReplayLearner):
    """Updates the critics, and after every `delay` such updates the actor and then the targets.

    Args:
        actor_loss: Takes the observation and noise, and returns the figures named in its `terms`, the loss first.
        actor_weights: What that loss trains.
        follow: Moves the target networks.
    """

    def __init__(
        self, params: Mapping[str, Any], actor_loss: nn.Cell, actor_weights: list[Parameter], follow: Follow, delay: int
    ) -> None:
        super().__init__(params)
        self._actor_loss, self._follow_cell, self._delay = actor_loss, follow, delay
        self._critic_descent = Descent(self.model.critics.trainable_params(), self.config.max_grad_norm)
        self._actor_descent = Descent(actor_weights, self.config.max_grad_norm)
        self._noise = Noise("gaussian", (2, self.config.batch_size, self.model.noise_size), params["seed"])
        self._actor_logged: dict[str, Array] = {}

    def bind(self, batch: Batch) -> None:
        engine, (critic_noise, actor_noise) = self.engine, self._noise.values
        critics = Update(CriticLoss(self.model), self._critic_descent)
        into = None, self.errors
        self._critics, (loss, _, value) = engine.bind(critics, self.rate, *batch, critic_noise, into=into)
        self.logged = {"loss": loss, "q_value": value}
        actor = Update(self._actor_loss, self._actor_descent)
        self._actor, outputs = engine.bind(actor, self.rate, batch.observation, actor_noise)
        self._actor_logged = dict(zip(self._actor_loss.terms, outputs, strict=True))
        self._follow = engine.bind(self._follow_cell).run

    def update(self) -> None:
        self._noise.draw()
        self._critics()
        if self.progress.updates % self._delay == 0:
            self._actor()
            self._follow()
            self.logged |= self._actor_logged

    def state_parts(self) -> Mapping[str, Any]:
        optimizers = {"critics": self._critic_descent.state_parts(), "actor": self._actor_descent.state_parts()}
        return {**super().state_parts(), **optimizers, "noise": self._noise}

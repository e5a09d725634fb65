"""A stochastic policy and a state-value critic, which share no weights."""

from collections.abc import Mapping
from typing import Any

from mindspore import Tensor, nn

from msrl_algos_ac.on_policy.algorithms import memory_size
from msrl_algos_common.distributions import Categorical, Gaussian
from msrl_algos_common.memory import Recurrent
from msrl_algos_common.model import Model


class Tower(nn.Cell):
    """Hidden layers over the features of an encoder, or with memory over those of a GRU, which is kept elsewhere."""

    def __init__(self, encoder: nn.Cell | None, head: nn.Cell) -> None:
        super().__init__()
        self.encoder: Any = encoder
        self.head = head


class ActorCritic(Model):
    """With memory, the actor has the first half of it and the critic the second."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params, orthogonal=True)
        config, space = params["config"], self.spaces.action
        self.memory_size = memory_size(config)
        self.actions = Categorical(space) if space.is_discrete else Gaussian(space, config.log_std or 0.0)
        self.noise, self.noise_size = self.actions.noise, self.actions.size
        encoders = [self.encoder(), self.encoder(central=True)]
        if self.memory_size:
            self.remember = Recurrent(self.prepare, encoders, config.memory, self.layers)

        def tower(encoder: nn.Cell, outputs: int, last_gain: float) -> Tower:
            head = self.layers.mlp(self.memory_size // 2 or encoder.size, config.hidden, outputs, last_gain)
            return Tower(None if self.memory_size else encoder, head)

        self.actor = tower(encoders[0], self.actions.size, last_gain=0.01)
        self.critic: Any = tower(encoders[1], 1, last_gain=1.0) if getattr(config, "baseline", True) else None
        self.queries = ("value",) * (self.critic is not None) + ("probabilities",) * space.is_discrete

    def outputs(self, seen: Any) -> Tensor:
        """Return the logits, or the means of continuous actions."""
        actor = self.actor
        return actor.head(seen[:, : self.memory_size // 2] if self.memory_size else actor.encoder(self.prepare(seen)))

    def value(self, seen: Any, mask: Tensor | None = None) -> Tensor:
        """Return the critic's estimate `[B]`, in `value_units`."""
        critic = self.critic
        features = seen[:, self.memory_size // 2 :] if self.memory_size else critic.encoder(self.prepare(seen))
        return critic.head(features).reshape(-1)

    def probabilities(self, seen: Any, mask: Tensor | None) -> Tensor:
        """Return the probability of each discrete action."""
        return self.actions.probabilities(self.outputs(seen), mask)

    def choose(self, seen: Any, mask: Tensor | None, noise: Tensor | None, exploration: Tensor | None) -> Tensor:
        return self.actions.choose(self.outputs(seen), mask, noise)

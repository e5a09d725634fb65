"""A stochastic policy and a state-value critic."""

import math
from collections.abc import Mapping
from typing import Any

from mindspore import Tensor, nn

from msrl_algos_ac.fine_tuning.adapter import add_adapter
from msrl_algos_ac.sde.head import StateDependentHead, state_dependent_distribution
from msrl_algos_common.mixed import distribution
from msrl_algos_common.model import Model

__all__ = ["ActorCritic"]


class Tower(nn.Cell):
    """Hidden layers over the features of an encoder."""

    def __init__(self, encoder: nn.Cell | None, head: nn.Cell) -> None:
        super().__init__()
        self.encoder: Any = encoder
        self.head = head


class ActorCritic(Model):
    """A stochastic policy and a state-value critic, with separate encoders unless `share_encoder` is set."""

    value_reads_mask = False

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params, orthogonal=True)
        config, space, self.shared = params["config"], self.spaces.action, params["config"].share_encoder
        self.sde = getattr(config, "sde", False)
        self.actions = state_dependent_distribution(space) if self.sde else distribution(space, config.log_std or 0.0)
        self.noise, self.noise_size = self.actions.noise, self.actions.noise_size
        encoder = self.encoder()
        own = None if self.shared else self.encoder(central=True, network=config.critic_network)
        self.actor = Tower(encoder, self.layers.mlp(encoder.size, config.hidden, self.actions.size, last_gain=0.01))
        add_adapter(self.actor.head, space, config, to_tanh=False)
        if self.sde:
            assert space.continuous is not None
            self.actor.head = StateDependentHead(
                self.actor.head, math.prod(space.continuous.shape), config.log_std, False
            )
            self.held_noise = self.actor.head.held_noise, config.sde_every
        head = self.layers.mlp((encoder if own is None else own).size, config.hidden, 1)
        self.critic: Any = Tower(own, head) if getattr(config, "baseline", True) else None
        self.queries = ("value",) * (self.critic is not None) + ("probabilities",) * bool(space.categories)

    def outputs(self, seen: Any) -> Tensor:
        """Return the logits, and the means of continuous actions. With `sde`, their log deviations follow."""
        return self.actor.head(self.actor.encoder(self.prepare(seen)))

    def value(self, seen: Any, mask: Tensor | None = None) -> Tensor:
        """Return the critic's estimate `[B]`, in `value_units`."""
        encoder = self.actor.encoder if self.shared else self.critic.encoder
        return self.critic.head(encoder(self.prepare(seen))).reshape(-1)

    def outputs_and_value(self, seen: Any) -> tuple[Tensor, Tensor | None]:
        """Return `outputs` and `value`, or None without a critic. A shared encoder runs once."""
        if self.critic is None:
            return self.outputs(seen), None
        if not self.shared:
            return self.outputs(seen), self.value(seen)
        features = self.actor.encoder(self.prepare(seen))
        return self.actor.head(features), self.critic.head(features).reshape(-1)

    def log_prob(self, seen: Any, mask: Tensor | None, choice: Tensor) -> Tensor:
        """Return the log-probability `[B]` of `choice`."""
        return self.actions.score(self.outputs(seen), mask, choice)[0]

    def probabilities(self, seen: Any, mask: Tensor | None) -> Tensor:
        """Return the probability of each discrete action."""
        return self.actions.probabilities(self.outputs(seen), mask)

    def choose(self, seen: Any, mask: Tensor | None, noise: Tensor | None, exploration: Tensor | None) -> Tensor:
        if self.sde and noise is None:
            outputs = self.actor.head.means(self.actor.encoder(self.prepare(seen)))
        elif self.sde and noise is not None and noise.shape[1] > self.noise_size:
            outputs, noise = self.actor.head.explore(self.actor.encoder(self.prepare(seen)), noise)
        else:
            outputs = self.outputs(seen)
        return self.actions.choose(outputs, mask, noise)

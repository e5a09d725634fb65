"""The Q-network, its target, and the epsilon-greedy policy."""

from collections.abc import Mapping
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from msrl_algos_common.components import chosen
from msrl_algos_common.distributions import best, epsilon_greedy, masked
from msrl_algos_common.joint import JointActions
from msrl_algos_common.model import Model
from msrl_algos_common.noise import Kind
from msrl_algos_dqn.distributions import Atoms, Quantiles, ReturnDistribution
from msrl_algos_dqn.noisy import NoisyLayers
from msrl_core.environment import Space

__all__ = ["OnlineModel", "QModel"]


class OnlineModel(Model):
    """A Q-network, `online`, with one output for each combination of the action's features."""

    noise: Kind = "uniform"
    queries = ("q_values", "value")

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params)
        config, encoder = params["config"], self.encoder()
        self.actions, distribution = Combinations(self.spaces.action), _distribution(config)
        outputs = (self.actions.size + config.dueling) * (1 if distribution is None else distribution.size)
        head = self.layers.mlp(encoder.size, config.hidden, outputs)
        self.online = QNetwork(encoder, head, config.dueling, distribution)
        self.noise_size, self.exploration = 1 + self.actions.size, config.epsilon

    def choose(self, seen: Any, mask: Tensor | None, noise: Tensor | None, exploration: Tensor | None) -> Tensor:
        number = epsilon_greedy(self.q_values(seen, mask), self.actions.legal(mask), noise, exploration)
        return self.actions.choice(number)

    def q_values(self, seen: Any, mask: Tensor | None) -> Tensor:
        """Return every action's value, legal or not."""
        return self.online(self.prepare(seen))

    def value(self, seen: Any, mask: Tensor | None) -> Tensor:
        """Return the value of the best legal action."""
        return masked(self.q_values(seen, mask), self.actions.legal(mask)).max(axis=1)


class QModel(OnlineModel):
    """DQN's networks: `OnlineModel` with a `target` network, and `noisy`, which is None or the `NoisyLayers`."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params)
        self.target = self.target_of(self.online)
        self.noisy = NoisyLayers(self.online.head) if chosen(params["config"], "noisy") else None
        if self.noisy is not None:
            self.noise, self.noise_size = "gaussian", self.noise_size + self.noisy.size

    def choose(self, seen: Any, mask: Tensor | None, noise: Tensor | None, exploration: Tensor | None) -> Tensor:
        if self.noisy is None or noise is None:
            return OnlineModel.choose(self, seen, mask, noise, exploration)
        first = 1 + self.actions.size
        q_values = self.online.mean(self.noisy(self.online, self.prepare(seen), noise[:, first:]))
        uniform = ops.clamp(0.5 + 0.5 * ops.erf(noise[:, :first] * 0.5**0.5), 0.0, 1 - 2.0**-24)
        return self.actions.choice(epsilon_greedy(q_values, self.actions.legal(mask), uniform, exploration))

    def choose_at_random(self, seen: Any, mask: Tensor | None, noise: Tensor, exploration: Tensor) -> Tensor:
        return self.actions.choice(best(masked(noise[:, 1 : 1 + self.actions.size], self.actions.legal(mask))))


class QNetwork(nn.Cell):
    """Maps prepared observations to Q-values `[B, A]`, or if `whole` and it has a `distribution`, to `[B, A, size]`.

    With `dueling` the head's first outputs are the state's: eq. 9 of Wang et al. 2016, arXiv:1511.06581.
    """

    def __init__(self, encoder: nn.Cell, head: nn.Cell, dueling: bool, distribution: Any = None) -> None:
        super().__init__()
        self.encoder, self.head, self.dueling, self.distribution = encoder, head, dueling, distribution

    def construct(self, prepared: Any, whole: bool = False) -> Tensor:
        outputs = self.by_action(self.head(self.encoder(prepared)))
        return outputs if whole else self.mean(outputs)

    def by_action(self, outputs: Tensor) -> Tensor:
        """Return the head's outputs with an axis of actions second."""
        if self.distribution is not None:
            outputs = outputs.reshape(outputs.shape[0], -1, self.distribution.size)
        if not self.dueling:
            return outputs
        advantages = outputs[:, 1:]
        return outputs[:, :1] + advantages - advantages.mean(1, keep_dims=True)

    def mean(self, outputs: Tensor) -> Tensor:
        """Return the Q-values of whole outputs."""
        return outputs if self.distribution is None else self.distribution.mean(outputs)


def _distribution(config: Any) -> ReturnDistribution | None:
    kind = chosen(config, "distribution")
    if kind == "categorical":
        return Atoms(config.atoms, config.gamma)
    return Quantiles(config.atoms) if kind == "quantile" else None


class Combinations(nn.Cell):
    """Converts between a choice `[B, features]` and the number `[B, 1]` of its combination."""

    def __init__(self, space: Space) -> None:
        super().__init__()
        joint = JointActions(space)
        self.size, self.features = joint.columns.shape
        self.low = Tensor(space.low.astype(np.int32).reshape(-1))
        if self.features > 1:
            needs = np.zeros((sum(space.sizes), self.size), np.float32)
            needs[joint.columns.T, np.arange(self.size)] = 1
            self.needs, self.numbers = Tensor(needs), Tensor(np.arange(self.size, dtype=np.int32))
            self.choices = Tensor((joint.actions - space.low).reshape(self.size, -1).astype(np.float32))
            self.strides = Tensor(self.size // np.cumprod(space.sizes).astype(np.float32)[:, None])

    def legal(self, mask: Tensor | None) -> Tensor | None:
        """Return which combinations a mask allows."""
        if mask is None or self.features == 1:
            return mask
        return ops.matmul(mask.astype(ms.float32), self.needs) > self.features - 0.5

    def choice(self, number: Tensor) -> Tensor:
        """Return the choice with this number."""
        if self.features == 1:
            return number
        return ops.matmul(ops.equal(number, self.numbers).astype(ms.float32), self.choices).astype(ms.int32)

    def number(self, choice: Tensor) -> Tensor:
        """Return the number of this choice."""
        return choice if self.features == 1 else ops.matmul(choice.astype(ms.float32), self.strides).astype(ms.int32)

    def action(self, choice: Tensor) -> Tensor:
        """Return the environment's action for `choice`."""
        return choice + self.low

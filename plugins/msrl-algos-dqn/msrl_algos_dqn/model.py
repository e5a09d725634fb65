"""The Q-network, its target, and the epsilon-greedy policy."""

from collections.abc import Mapping
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from msrl_algos_common.distributions import best, epsilon_greedy, masked
from msrl_algos_common.joint import JointActions
from msrl_algos_common.model import Model
from msrl_core.environment import Space

__all__ = ["QModel"]


class QModel(Model):
    """One Q-value for each combination of the action's features."""

    noise = "uniform"
    queries = ("q_values", "value")

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params)
        config, encoder = params["config"], self.encoder()
        self.actions = Combinations(self.spaces.action)
        head = self.layers.mlp(encoder.size, config.hidden, self.actions.size + config.dueling)
        self.online = QNetwork(encoder, head, config.dueling)
        self.target = self.target_of(self.online)
        self.noise_size, self.exploration = 1 + self.actions.size, config.epsilon

    def choose(self, seen: Any, mask: Tensor | None, noise: Tensor | None, exploration: Tensor | None) -> Tensor:
        number = epsilon_greedy(self.q_values(seen, mask), self.actions.legal(mask), noise, exploration)
        return self.actions.choice(number)

    def choose_at_random(self, seen: Any, mask: Tensor | None, noise: Tensor, exploration: Tensor) -> Tensor:
        return self.actions.choice(best(masked(noise[:, 1:], self.actions.legal(mask))))

    def q_values(self, seen: Any, mask: Tensor | None) -> Tensor:
        """Return every action's value, legal or not."""
        return self.online(self.prepare(seen))

    def value(self, seen: Any, mask: Tensor | None) -> Tensor:
        """Return the value of the best legal action."""
        return masked(self.q_values(seen, mask), self.actions.legal(mask)).max(axis=1)


class QNetwork(nn.Cell):
    """With `dueling` the head's first output is the state's value: eq. 9 of Wang et al. 2016, arXiv:1511.06581."""

    def __init__(self, encoder: nn.Cell, head: nn.Cell, dueling: bool) -> None:
        super().__init__()
        self.encoder, self.head, self.dueling = encoder, head, dueling

    def construct(self, prepared: Any) -> Tensor:
        outputs = self.head(self.encoder(prepared))
        if not self.dueling:
            return outputs
        advantages = outputs[:, 1:]
        return outputs[:, :1] + advantages - advantages.mean(1, keep_dims=True)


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

"""Policies that choose one of a number of actions."""

import math
from collections.abc import Sequence

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from msrl_core.arrays import Array, as_shape
from msrl_core.errors import InputError
from msrl_core.policy.base import Policy, StochasticPolicy


class GreedyPolicy(Policy):
    """Chooses the action with the highest output of `input_network`, along its last axis, as int32 [B]."""

    def __init__(self, input_network: nn.Cell) -> None:
        super().__init__()
        self.input_network = input_network

    def __call__(self, state: Tensor | Array) -> Tensor:
        return super().__call__(_tensor(state))

    def construct(self, state: Tensor) -> Tensor:
        return ops.argmax(self.input_network(state), -1).astype(ms.int32)


class RandomPolicy(StochasticPolicy):
    """Chooses uniformly from `action_space_dim` actions: int32, one for each draw of noise, by default [1].

    Without a `seed` the draws follow the session's seed or `ms.set_seed`, whichever came last.
    """

    def __init__(self, action_space_dim: int, *, seed: int | None = None) -> None:
        super().__init__(seed)
        self.action_space_dim = _action_count(action_space_dim)

    def noise(self, batch: int | Sequence[int] = 1) -> Array:
        """Draw the noise for `batch` actions: uniform in [0, 1), of shape [*batch]."""
        return self.generator.random(as_shape(batch), np.float32)

    def __call__(self, noise: Tensor | Array | None = None) -> Tensor:
        return super().__call__(_tensor(self.noise() if noise is None else noise))

    def construct(self, noise: Tensor | None = None) -> Tensor:
        return _pick(self._require(noise), self.action_space_dim)


class EpsilonGreedyPolicy(StochasticPolicy):
    """Chooses a random action with probability epsilon and otherwise the greedy one: int32 [B].

    Args:
        input_network: Gives the value of each action, along its last axis.
        size: The shape of epsilon: one element for the whole batch, or one for each action chosen.
        epsi_high: Epsilon at step 0.
        epsi_low: The value that epsilon falls towards.
        decay: The steps over which its distance from `epsi_low` shrinks by a factor of e.
        action_space_dim: The number of actions.
        seed: Seeds the noise. Without it the draws follow the session's seed or `ms.set_seed`, whichever came last.
    """

    def __init__(
        self,
        input_network: nn.Cell,
        size: int | Sequence[int],
        epsi_high: float,
        epsi_low: float,
        decay: float,
        action_space_dim: int,
        *,
        seed: int | None = None,
    ) -> None:
        super().__init__(seed)
        if not 0 <= epsi_low <= epsi_high <= 1:
            raise InputError(f"epsi_low is {epsi_low} and epsi_high {epsi_high}. Keep 0 <= epsi_low <= epsi_high <= 1.")
        if not decay > 0:
            raise InputError(f"decay is {decay}. Give a positive number of steps.")
        self.greedy_policy = GreedyPolicy(input_network)
        self.size = as_shape(size)
        self.count = math.prod(self.size)
        self.epsi_high, self.epsi_low, self.decay = float(epsi_high), float(epsi_low), float(decay)
        self.action_space_dim = _action_count(action_space_dim)

    def noise(self, batch: int | Sequence[int] = 1) -> Array:
        """Draw the noise for `batch` actions, [*batch, 2] and uniform in [0, 1): whether to explore, and where."""
        return self.generator.random((*as_shape(batch), 2), np.float32)

    def epsilon(self, step: Tensor) -> Tensor:
        """Return epsilon, of shape `size`. `step` has any shape, and one element or as many as epsilon."""
        if step.size != 1 and step.size != self.count:
            raise ValueError("`step` must have one element, or as many as the policy's `size`.")
        fading = ops.exp(step.astype(ms.float32).reshape(-1) / -self.decay)
        epsilon = self.epsi_low + (self.epsi_high - self.epsi_low) * fading
        return ops.broadcast_to(epsilon, (self.count,)).reshape(self.size)

    def __call__(
        self, state: Tensor | Array, step: Tensor | Array | float, noise: Tensor | Array | None = None
    ) -> Tensor:
        state = _tensor(state)
        if noise is None:
            noise = self.noise(self.greedy_policy(state).shape)
        return super().__call__(state, _tensor(step), _tensor(noise))

    def construct(self, state: Tensor, step: Tensor, noise: Tensor | None = None) -> Tensor:
        draws = self._require(noise)
        greedy = self.greedy_policy(state)
        if draws.size != 2 * greedy.size:
            raise ValueError("`noise` must hold two draws for each action. Pass `policy.noise(batch)` for this batch.")
        if self.count != 1 and self.count != greedy.size:
            raise ValueError("The policy's `size` must have one element, or one for each action of the batch.")
        whether, where = ops.split(draws.reshape(-1, 2), 1, axis=1)
        explore = whether < self.epsilon(step).reshape(-1, 1)
        action = ops.select(explore, _pick(where, self.action_space_dim), greedy.reshape(-1, 1))
        return action.reshape(greedy.shape)


def _pick(noise: Tensor, count: int) -> Tensor:
    # A float64 draw just under 1 rounds up to 1 in float32.
    return ops.clamp(noise.astype(ms.float32) * count, 0.0, count - 1.0).astype(ms.int32)


def _action_count(action_space_dim: int) -> int:
    if action_space_dim < 1 or action_space_dim % 1:
        raise InputError(f"action_space_dim is {action_space_dim}. Give the number of actions, at least 1.")
    return int(action_space_dim)


def _tensor(value: Tensor | Array | float) -> Tensor:
    if isinstance(value, Tensor):
        return value
    array = np.asarray(value)
    return Tensor(array.astype(np.float32) if array.dtype == np.float64 else array)

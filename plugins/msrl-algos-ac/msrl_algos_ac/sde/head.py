"""An actor's layers whose noise is linear in the last hidden layer: `action = mean + features @ (sigma * E)`.

The standard normal matrix E is an input, which a player holds for some steps. Over E, each action is Gaussian with the
variance `features**2 @ sigma**2`, and that is all that the losses need.
"""

import math
from typing import Any

import numpy as np
from mindspore import Parameter, Tensor, nn, ops

from msrl_algos_common.distributions import Box, gaussian_log_density
from msrl_algos_common.mixed import MixedGaussian
from msrl_core.environment import Space

_LEAST_VARIANCE = 1e-6  # for a state in which every feature is 0


class StateDependentHead(nn.Cell):
    """Gives the outputs of an MLP, and after them the log deviation of each of its last `count`.

    Args:
        log_std: The first value of each log sigma. By default, features of size 1 give a deviation of 1.
        trains_features: Whether the deviation's gradient reaches the hidden layers.

    Attributes:
        held_noise: The size of E.
    """

    def __init__(self, mlp: nn.SequentialCell, count: int, log_std: float | None, trains_features: bool) -> None:
        super().__init__()
        *hidden, last = mlp
        self.hidden, self.last = nn.SequentialCell(hidden or [nn.Identity()]), last
        self.width, self.count, self.trains_features = last.in_channels, count, trains_features
        first = -0.5 * math.log(self.width) if log_std is None else log_std
        self.log_std = Parameter(Tensor(np.full((self.width, count), first, np.float32)))
        self.held_noise = self.width * count

    def construct(self, inputs: Tensor) -> Tensor:
        features = self.hidden(inputs)
        return ops.concat((self.last(features), self._log_deviation(features)), 1)

    def means(self, inputs: Tensor) -> Tensor:
        """Return the outputs of the MLP alone."""
        return self.last(self.hidden(inputs))

    def explore(self, inputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return what calling it does, and the noise for a Gaussian with those outputs to give the action.

        `noise` is a distribution's own, whose last `count` columns are replaced, and then E.
        """
        features, own = self.hidden(inputs), noise.shape[1] - self.held_noise
        log_deviation = self._log_deviation(features)
        matrix = noise[:, own:].reshape(-1, self.width, self.count) * ops.exp(self.log_std)
        standardised = (features.reshape(-1, self.width, 1) * matrix).sum(1) * ops.exp(-log_deviation)
        if own > self.count:
            standardised = ops.concat((noise[:, : own - self.count], standardised), 1)
        return ops.concat((self.last(features), log_deviation), 1), standardised

    def _log_deviation(self, features: Tensor) -> Tensor:
        features = features if self.trains_features else ops.stop_gradient(features)
        return 0.5 * ops.log(ops.matmul(ops.square(features), ops.exp(2 * self.log_std)) + _LEAST_VARIANCE)


class StateDependentGaussian(Box):
    """As `Gaussian`, for outputs that hold the means and then their log deviations."""

    def choose(self, outputs: Tensor, mask: None, noise: Tensor | None) -> Tensor:
        """Sample, or without noise take the mean."""
        mean = outputs[:, : self.size]
        return mean if noise is None else mean + ops.exp(outputs[:, self.size :]) * noise

    def score(self, outputs: Tensor, mask: None, choice: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-density of `choice` and the entropy, each `[B]`."""
        mean, log_std = outputs[:, : self.size], outputs[:, self.size :]
        entropy = (log_std + 0.5 * math.log(2 * math.pi * math.e)).sum(1)
        return gaussian_log_density((choice - mean) * ops.exp(-log_std), log_std), entropy


def state_dependent_distribution(space: Space) -> Any:
    """As `distribution`, for the outputs of a `StateDependentHead`."""
    assert space.continuous
    gaussian: Any = StateDependentGaussian(space.continuous)
    return gaussian if space.categories is None else MixedGaussian(space.categories, gaussian)

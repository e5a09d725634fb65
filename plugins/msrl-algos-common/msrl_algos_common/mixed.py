"""The distribution of actions that have both discrete and continuous features."""

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from msrl_algos_common.distributions import Box, Categorical, Gaussian
from msrl_algos_common.noise import Kind
from msrl_core.environment import Space

__all__ = ["Mixed", "MixedGaussian", "distribution"]


class Mixed(nn.Cell):
    """The base distribution of mixed actions: independent categorical features, and any continuous ones.

    A choice has the discrete features first, and is float32 if there are continuous ones. Outputs are the logits and
    then whatever the continuous features need. Noise is Gaussian: two values for each logit, and then one for each
    continuous feature.
    """

    noise: Kind = "gaussian"

    def __init__(self, categories: Space, continuous: Box | None) -> None:
        super().__init__()
        self.categorical, self.continuous = Categorical(categories), continuous
        self.features, self.logits = len(categories.sizes), self.categorical.size
        self.size = self.logits + (0 if continuous is None else continuous.size)
        self.noise_size = self.size + self.logits
        self.feature_of = Tensor(np.repeat(np.arange(self.features, dtype=np.int32), categories.sizes))
        self.category_of = Tensor(np.concatenate([np.arange(size, dtype=np.float32) for size in categories.sizes]))

    def choose_categories(self, outputs: Tensor, mask: Tensor | None, noise: Tensor | None) -> Tensor:
        """Sample the discrete features, or without noise take the likeliest."""
        logits, count = outputs[:, : self.logits], self.logits
        if noise is None:
            return self.categorical.choose(logits, mask, None)
        # Half the sum of two squared normals is exponential, and minus its logarithm is Gumbel noise.
        exponential = 0.5 * (ops.square(noise[:, :count]) + ops.square(noise[:, count : 2 * count]))
        return self.categorical.choose(logits, mask, -ops.log(exponential + 1e-20))

    def choose_uniformly(self, mask: Tensor | None, noise: Tensor) -> Tensor:
        """Return any legal choice with the same chance, from uniform noise."""
        box = self.continuous
        continuous = None if box is None else box.choose_uniformly(None, noise[:, self.logits : self.size])
        return self.join(self.categorical.choose(noise[:, : self.logits], mask, None), continuous)

    def probabilities(self, outputs: Tensor, mask: Tensor | None) -> Tensor:
        """Return each category's probability, laid out like a mask."""
        return self.categorical.probabilities(outputs[:, : self.logits], mask)

    def join(self, categories: Tensor, continuous: Tensor | None) -> Tensor:
        """Return the choice that has these two parts."""
        return categories if continuous is None else ops.concat((categories.astype(ms.float32), continuous), 1)

    def categories_of(self, choice: Tensor) -> Tensor:
        """Return the discrete features of `choice`, as int32."""
        return choice[:, : self.features].astype(ms.int32)

    def flags(self, choice: Tensor) -> Tensor:
        """Return the discrete features of `choice` one-hot, laid out like a mask. A feature of -1 gives only zeros."""
        numbers = choice.astype(ms.float32)
        spread = numbers[:, :1] if self.features == 1 else ops.gather(numbers, self.feature_of, 1)
        return (spread == self.category_of).astype(ms.float32)

    def one_hot(self, choice: Tensor) -> Tensor:
        """Return `choice` as a network's input `[B, size]`, with each discrete feature one-hot."""
        flags = self.flags(choice)
        return flags if self.continuous is None else ops.concat((flags, choice[:, self.features :]), 1)

    def action(self, choice: Tensor) -> Tensor:
        """Return the environment's action for `choice`, packed."""
        continuous = None if self.continuous is None else self.continuous.action(choice[:, self.features :])
        return self.join(self.categorical.action(self.categories_of(choice)), continuous)


class MixedGaussian(Mixed):
    """A `Categorical` and a `Gaussian` side by side, with the methods of both."""

    continuous: Gaussian

    def choose(self, outputs: Tensor, mask: Tensor | None, noise: Tensor | None) -> Tensor:
        """Sample, or without noise take the likeliest categories and the means."""
        own_noise = None if noise is None else noise[:, 2 * self.logits :]
        continuous = self.continuous.choose(outputs[:, self.logits :], None, own_noise)
        return self.join(self.choose_categories(outputs, mask, noise), continuous)

    def score(self, outputs: Tensor, mask: Tensor | None, choice: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-probability of `choice` and the entropy, each `[B]`, summed over both kinds of feature."""
        log_prob, entropy = self.categorical.score(outputs[:, : self.logits], mask, self.categories_of(choice))
        log_density, more = self.continuous.score(outputs[:, self.logits :], None, choice[:, self.features :])
        return log_prob + log_density, entropy + more


def distribution(space: Space, log_std: float = 0.0) -> Categorical | Gaussian | MixedGaussian:
    """Return the distribution of a stochastic policy over any actions. It has `choose`, `score` and `action`."""
    if space.continuous is None:
        return Categorical(space)
    gaussian = Gaussian(space.continuous, log_std)
    return gaussian if space.categories is None else MixedGaussian(space.categories, gaussian)

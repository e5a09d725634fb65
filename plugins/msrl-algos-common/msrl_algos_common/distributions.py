"""Distributions over actions. A network's outputs are `[B, size]`, and a choice is `[B, features]`."""

import itertools
import math

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, nn, ops

from msrl_algos_common.noise import Kind
from msrl_core import InputError
from msrl_core.environment import Space

__all__ = [
    "Box",
    "Categorical",
    "Gaussian",
    "best",
    "best_value",
    "epsilon_greedy",
    "gaussian_log_density",
    "masked",
    "squashed_sample",
]

ILLEGAL = -1e30
"""What a masked logit or Q-value becomes. It is finite, so that a probability of 0 times it is 0."""
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


def masked(scores: Tensor, mask: Tensor | None) -> Tensor:
    """Return `scores` with `ILLEGAL` wherever `mask` is false."""
    return scores if mask is None else ops.select(mask, scores, ops.full(scores.shape, ILLEGAL, dtype=ms.float32))


def best(scores: Tensor) -> Tensor:
    """Return the column of each row's greatest score, as int32 `[B, 1]`."""
    return ops.argmax(scores, 1).astype(ms.int32).reshape(-1, 1)


def epsilon_greedy(q_values: Tensor, mask: Tensor | None, noise: Tensor | None, epsilon: Tensor | None) -> Tensor:
    """Return the best legal column `[B, 1]`, or with chance `epsilon` any legal one. Noise is uniform `[B, 1 + A]`."""
    if noise is not None:
        q_values = ops.select(ops.broadcast_to(noise[:, :1] < epsilon, q_values.shape), noise[:, 1:], q_values)
    return best(masked(q_values, mask))


def best_value(target_q: Tensor, selecting_q: Tensor, mask: Tensor | None) -> Tensor:
    """Return `target_q` at the legal action that `selecting_q` rates best. Both are `[B, A]`; the result is `[B]`.

    With the trained network selecting, this is double Q-learning: van Hasselt et al. 2016, arXiv:1509.06461.
    """
    return ops.gather_elements(target_q, 1, best(masked(selecting_q, mask))).reshape(-1)


class Categorical(nn.Cell):
    """An independent categorical distribution for each feature of a discrete action."""

    noise: Kind = "gumbel"

    def __init__(self, space: Space) -> None:
        super().__init__()
        self.size = self.noise_size = sum(space.sizes)
        self.tables = nn.CellList([_Table(space.sizes, features) for features in _similar_runs(space.sizes)])
        self.low = Tensor(space.low.astype(np.int32).reshape(-1))

    def choose(self, logits: Tensor, mask: Tensor | None, noise: Tensor | None) -> Tensor:
        """Sample by the Gumbel-max trick, or without noise take the likeliest choice."""
        scores = masked(logits if noise is None else logits + noise, mask)
        return _joined([table.choose(scores) for table in self.tables])

    def score(self, logits: Tensor, mask: Tensor | None, choice: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-probability of `choice` and the entropy, each `[B]`."""
        logits = masked(logits, mask)
        log_prob, entropy = self.tables[0].score(logits, choice)
        for i in range(1, len(self.tables)):
            more = self.tables[i].score(logits, choice)
            log_prob, entropy = log_prob + more[0], entropy + more[1]
        return log_prob, entropy

    def probabilities(self, logits: Tensor, mask: Tensor | None) -> Tensor:
        """Return each category's probability, laid out like the logits."""
        logits = masked(logits, mask)
        return _joined([table.probabilities(logits) for table in self.tables])

    def action(self, choice: Tensor) -> Tensor:
        """Return the environment's action for `choice`."""
        return choice + self.low


class _Table(nn.Cell):
    """Gives the logits of some neighbouring features a row each, padded with illegal categories to the same width.

    A graph then has the same few operators for any number of features.
    """

    def __init__(self, sizes: tuple[int, ...], features: range) -> None:
        super().__init__()
        own, start = np.array([sizes[feature] for feature in features]), sum(sizes[: features.start])
        self.count, self.width, self.is_whole = len(own), int(own.max()), len(own) == len(sizes)
        self.features, self.span = (features.start, features.stop), (start, start + int(own.sum()))
        is_real = (np.arange(self.width) < own[:, None]).reshape(-1)
        self.is_padded = not is_real.all()
        if self.is_padded:
            self.sources = Tensor((is_real.cumsum() - 1).astype(np.int32))
            self.padding = Tensor(np.where(is_real, 0, ILLEGAL).astype(np.float32))
            self.real = Tensor(np.flatnonzero(is_real).astype(np.int32))

    def rows(self, logits: Tensor) -> Tensor:
        own = logits if self.is_whole else logits[:, self.span[0] : self.span[1]]
        return (ops.gather(own, self.sources, 1) + self.padding if self.is_padded else own).reshape(-1, self.width)

    def choose(self, scores: Tensor) -> Tensor:
        return best(self.rows(scores)).reshape(-1, self.count)

    def score(self, logits: Tensor, choice: Tensor) -> tuple[Tensor, Tensor]:
        own = choice if self.is_whole else choice[:, self.features[0] : self.features[1]]
        log_probs = ops.log_softmax(self.rows(logits))
        taken = ops.gather_elements(log_probs, 1, own.reshape(-1, 1)).reshape(-1, self.count)
        return taken.sum(1), -(ops.exp(log_probs) * log_probs).reshape(-1, self.count * self.width).sum(1)

    def probabilities(self, logits: Tensor) -> Tensor:
        padded = ops.exp(ops.log_softmax(self.rows(logits))).reshape(-1, self.count * self.width)
        return ops.gather(padded, self.real, 1) if self.is_padded else padded


def _similar_runs(sizes: tuple[int, ...]) -> list[range]:
    """Cut the features into runs in which padding would at most triple the number of categories."""
    starts, widest, total = [0], 0, 0
    for feature, size in enumerate(sizes):
        widest, total = max(widest, size), total + size
        if (feature + 1 - starts[-1]) * widest > 3 * total:
            starts.append(feature)
            widest = total = size
    return list(itertools.starmap(range, itertools.pairwise([*starts, len(sizes)])))


class Box(nn.Cell):
    """Continuous actions. A feature with two finite bounds maps -1 and 1 to them; any other is not scaled."""

    noise: Kind = "gaussian"

    def __init__(self, space: Space) -> None:
        super().__init__()
        if space.is_mixed:
            raise InputError(
                f"This algorithm cannot mix discrete and continuous actions, as {space} does. Use ppo or sac."
            )
        low, high = (bound.reshape(-1).astype(np.float64) for bound in space.boundary)
        bounded = np.maximum(abs(low), abs(high)) < np.finfo(np.float32).max
        ends = np.where(bounded, low, -1), np.where(bounded, high, 1)
        self.size = self.noise_size = len(low)
        arrays = (ends[1] + ends[0]) / 2, (ends[1] - ends[0]) / 2, low, high
        self.centre, self.radius, self.low, self.high = (Tensor(values.astype(np.float32)) for values in arrays)

    def choose_uniformly(self, mask: None, noise: Tensor) -> Tensor:
        """Return a choice from -1 to 1, from uniform noise."""
        return 2 * noise - 1

    def action(self, choice: Tensor) -> Tensor:
        """Return the environment's action for `choice`, within its bounds."""
        return ops.minimum(ops.maximum(self.centre + self.radius * choice, self.low), self.high)


class Gaussian(Box):
    """A diagonal Gaussian around the network's output, with a learned deviation that ignores the state."""

    def __init__(self, space: Space, log_std: float) -> None:
        super().__init__(space)
        self.log_std = Parameter(Tensor(np.full(self.size, log_std, np.float32)))

    def choose(self, mean: Tensor, mask: None, noise: Tensor | None) -> Tensor:
        """Sample, or without noise take the mean. The choice is not clipped: only the action is."""
        return mean if noise is None else mean + ops.exp(self.log_std) * noise

    def score(self, mean: Tensor, mask: None, choice: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-density of `choice` and the entropy, each `[B]`."""
        log_prob = gaussian_log_density((choice - mean) * ops.exp(-self.log_std), self.log_std)
        return log_prob, ops.zeros_like(log_prob) + (self.log_std + (0.5 + _LOG_ROOT_TWO_PI)).sum()


def gaussian_log_density(standardised: Tensor, log_std: Tensor) -> Tensor:
    """Return the log-density `[B]` at a point that is `standardised` `[B, F]` deviations from the mean."""
    return (-0.5 * ops.square(standardised) - log_std - _LOG_ROOT_TWO_PI).sum(1)


def squashed_sample(mean: Tensor, log_std: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Return tanh of a Gaussian sample, and its log-density `[B]`: eq. 21 of Haarnoja et al. 2018, arXiv:1801.01290.

    log(1 - tanh(u)^2) is written through softplus, since MindSpore's tanh can exceed 1.
    """
    point = mean + ops.exp(log_std) * noise
    log_slope = 2 * (math.log(2) - point - ops.softplus(-2 * point))
    return ops.tanh(point), gaussian_log_density(noise, log_std) - log_slope.sum(1)


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else ops.concat(parts, 1)

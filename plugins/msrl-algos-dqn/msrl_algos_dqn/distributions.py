"""Two ways to learn the distribution of an action's return, from a network's `size` outputs for that action."""

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, nn, ops

from msrl_algos_common.quantiles import quantile_huber_loss

_TINY = 1e-30
_GROWTH = 3e-4


class ReturnDistribution(nn.Cell):
    """The base of both. Outputs are `[..., size]`."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def mean(self, outputs: Tensor) -> Tensor:
        """Return the expected returns, without the last axis."""
        raise NotImplementedError

    def returns(self, outputs: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the possible returns, and their probabilities or None if those are equal."""
        raise NotImplementedError

    def loss(self, outputs: Tensor, returns: Tensor, probabilities: Tensor | None) -> Tensor:
        """Return each row's loss `[B]` against a target in the form that `returns` gives. All are `[B, size]`."""
        raise NotImplementedError


class Quantiles(ReturnDistribution):
    """The outputs are evenly spaced quantiles: Dabney et al. 2018, arXiv:1710.10044."""

    def mean(self, outputs: Tensor) -> Tensor:
        return outputs.mean(-1)

    def returns(self, outputs: Tensor) -> tuple[Tensor, None]:
        return outputs, None

    def loss(self, outputs: Tensor, returns: Tensor, probabilities: None) -> Tensor:
        return self.size * quantile_huber_loss(outputs, returns)


class Atoms(ReturnDistribution):
    """The outputs are logits of evenly spaced returns: Bellemare et al. 2017, arXiv:1707.06887.

    The support begins as the point 0, and `loss` fits it to the targets. A target network has its own copy, so the
    targets stay as they are while the trained network adjusts to a wider one.

    Attributes:
        ends: The lowest atom and the highest.
    """

    def __init__(self, size: int, gamma: float) -> None:
        super().__init__(size)
        self.ends = Parameter(Tensor(np.zeros(2, np.float32)), requires_grad=False)
        self.fractions = Tensor(np.linspace(0, 1, size, dtype=np.float32))
        self.shrinkage = min(1e-4, 0.01 * (1 - gamma))  # summed over the horizon, it clips 1% of the width at most

    def atoms(self) -> Tensor:
        """Return the support `[size]`."""
        return self.ends[:1] + (self.ends[1:] - self.ends[:1]) * self.fractions

    def mean(self, outputs: Tensor) -> Tensor:
        return (ops.softmax(outputs) * self.atoms()).sum(-1)

    def returns(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        return self.atoms(), ops.softmax(outputs)

    def loss(self, outputs: Tensor, returns: Tensor, probabilities: Tensor) -> Tensor:
        ends = ops.stop_gradient(fitted_ends(self.ends, returns, probabilities, self.shrinkage))
        ops.assign(self.ends, ends)
        return -(ops.stop_gradient(projected(returns, probabilities, ends)) * ops.log_softmax(outputs)).sum(1)


def fitted_ends(
    ends: Tensor, returns: Tensor, probabilities: Tensor, shrinkage: float, growth: float = _GROWTH
) -> Tensor:
    """Move each end in by `shrinkage` of the width, and then out as far as the targets need.

    Each row's mean is covered at once, so a rare large reward counts in full. For the rows' tails an end moves by the
    most that clipping would change a mean, but by no more than `growth` of the width. An untrained network has mass on
    every atom, so following its tails at once would add a reward to the support at each copy of the target network.
    """
    slack = shrinkage * (ends[1:] - ends[:1])
    low, high = ends[:1] + slack, ends[1:] - slack
    below, above = (probabilities * ops.relu(low - returns)).sum(1), (probabilities * ops.relu(returns - high)).sum(1)
    means, most = (probabilities * returns).sum(1), growth * (high - low)
    low, high = low - ops.minimum(below.max(), most), high + ops.minimum(above.max(), most)
    return ops.concat((ops.minimum(low, means.min()), ops.maximum(high, means.max())))


def projected(returns: Tensor, probabilities: Tensor, ends: Tensor) -> Tensor:
    """Split each return's probability between the two nearest of as many atoms from `ends[0]` to `ends[1]`."""
    rows, size = returns.shape
    position = (size - 1) * ops.clamp((returns - ends[:1]) / (ends[1:] - ends[:1] + _TINY), 0.0, 1.0)
    lower = ops.clamp(ops.floor(position), max=size - 2.0)
    upper_part = (probabilities * (position - lower)).reshape(-1)
    index = (lower.astype(ms.int32) + Tensor(size * np.arange(rows)[:, None], ms.int32)).reshape(-1)
    masses = ops.unsorted_segment_sum(probabilities.reshape(-1) - upper_part, index, rows * size)
    return (masses + ops.unsorted_segment_sum(upper_part, index + 1, rows * size)).reshape(rows, size)

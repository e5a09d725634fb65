"""Quantile regression, for critics that learn a distribution of returns."""

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

__all__ = ["quantile_huber_loss"]


def quantile_huber_loss(predicted: Tensor, target: Tensor, kappa: float = 1.0) -> Tensor:
    """Return each row's mean loss over all pairs of quantiles: eq. 10 of Dabney et al. 2018, arXiv:1710.10044.

    `predicted` `[B, N]` holds the quantiles at `(i + 0.5) / N`. `target` `[B, M]` holds equally likely returns, in any
    order, and gets no gradient. Errors beyond `kappa` count linearly. The result is `[B]`.
    """
    count, pairs = predicted.shape[1], predicted.shape[1] * target.shape[1]
    levels = Tensor((np.arange(count) + 0.5) / count, ms.float32)
    fixed = ops.stop_gradient(predicted)
    error = ops.stop_gradient(target)[:, :, None] - fixed[:, None, :]
    bounded = ops.clamp(error, -kappa, kappa)
    slope = 0.5 * bounded + (levels - 0.5) * ops.abs(bounded)  # times the level if positive, else times 1 - level
    value = (slope * (error - 0.5 * bounded)).sum(1)
    # The slope is the exact gradient, so the backward pass need not visit the pairs again.
    return (value + (fixed - predicted) * slope.sum(1)).sum(1) / pairs

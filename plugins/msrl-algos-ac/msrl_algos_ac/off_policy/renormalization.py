"""Batch renormalisation: Ioffe 2017, arXiv:1702.03275."""

import numpy as np
from mindspore import Parameter, Tensor, nn, ops

__all__ = ["BatchRenorm"]

_EPSILON = 1e-3
_MOST_RATIO, _MOST_OFFSET = 3.0, 5.0


class BatchRenorm(nn.BatchNorm1d):
    """Batch renormalisation of `[B, size]`, with a learned scale and bias for each column.

    In inference mode it uses running statistics. In training mode it uses the batch's, and moves the running ones
    towards them. After `warm_up` such batches it corrects the result, within limits, to what the running statistics
    would give, while the gradient stays that of batch normalisation.
    """

    def __init__(self, size: int, momentum: float = 0.99, warm_up: int = 100_000) -> None:
        super().__init__(size, _EPSILON, momentum)
        self.share, self.warm_up = 1 - momentum, float(warm_up)
        self.batches = Parameter(Tensor(np.zeros(1, np.float32)), requires_grad=False)

    def construct(self, x: Tensor) -> Tensor:
        scale, shift = self.coefficients(x)
        return x * scale + shift

    def coefficients(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the scale and the shift, each `[size]`, that normalise `x`."""
        running_scale = ops.rsqrt(self.moving_variance + self.eps)
        if not self.training:
            scale = self.gamma * running_scale
            return scale, self.beta - self.moving_mean * scale
        mean = x.mean(0)
        variance = ops.square(x - ops.stop_gradient(mean)).mean(0)  # it has no slope in the mean
        batch_scale, warm = ops.rsqrt(variance + self.eps), (self.batches >= self.warm_up).astype(x.dtype)
        ratio = 1 + warm * (ops.clamp(running_scale / batch_scale, 1 / _MOST_RATIO, _MOST_RATIO) - 1)
        offset = warm * ops.clamp((mean - self.moving_mean) * running_scale, -_MOST_OFFSET, _MOST_OFFSET)
        scale = self.gamma * batch_scale * ops.stop_gradient(ratio)
        shift = self.beta + self.gamma * ops.stop_gradient(offset) - mean * scale
        self._follow(self.moving_mean, mean)
        self._follow(self.moving_variance, variance)
        ops.assign(self.batches, ops.stop_gradient(self.batches + 1))
        return scale, shift

    def _follow(self, running: Parameter, seen: Tensor) -> None:
        ops.assign(running, ops.stop_gradient(running + self.share * (seen - running)))


class FoldedDense(nn.Cell):
    """Computes `dense(norm(x))`. Where the weights are fewer than the inputs, it normalises by changing those."""

    def __init__(self, norm: BatchRenorm, dense: nn.Dense) -> None:
        super().__init__()
        self.norm, self.dense = norm, dense

    def construct(self, x: Tensor) -> Tensor:
        weight = self.dense.weight
        if x.shape[0] < 2 * weight.shape[0]:
            return self.dense(self.norm(x))
        scale, shift = self.norm.coefficients(x)
        return ops.dense(x, weight * scale, self.dense(shift[None])[0])


def renormalized(mlp: nn.SequentialCell, momentum: float, warm_up: int, fold: bool = False) -> nn.SequentialCell:
    """Return the layers of `mlp`, with a `BatchRenorm` before each dense one.

    With `fold`, each such pair is one Cell, which trains faster. Compression and gSDE need them apart.
    """
    stack: list[nn.Cell] = []
    for layer in mlp:
        if isinstance(layer, nn.Dense):
            norm = BatchRenorm(layer.in_channels, momentum, warm_up)
            stack += [FoldedDense(norm, layer)] if fold else [norm, layer]
        else:
            stack.append(layer)
    return nn.SequentialCell(stack)

"""Dense layers, softmax and losses, with their gradients."""

from typing import Any

from msrl_engine_cpu.operators.rules import Use, rule
from msrl_engine_cpu.products import matmul
from msrl_engine_cpu.reductions import axes_of, mean, reduce, total
from msrl_engine_cpu.view import StridedView

CHANNELS_FIRST = 0  # MindSpore's number for NCHW
_SUM, _MEAN = 0, 1  # and for the reductions of a loss


@rule("MatMul BatchMatMul MatMulExt BatchMatMulExt")
def _matmul(
    use: Use, a: StridedView, b: StridedView, transpose_a: bool = False, transpose_b: bool = False
) -> StridedView:
    a, b = a[None] if len(a.shape) == 1 else a, b[:, None] if len(b.shape) == 1 else b
    return matmul(a.transposed if transpose_a else a, b.transposed if transpose_b else b)


@rule("Dense")
def _dense(use: Use, x: StridedView, weight: StridedView, bias: StridedView | None) -> StridedView:
    product = _matmul(use, x, weight.transposed if len(weight.shape) > 1 else weight)
    return product + bias if bias else product


def channel_axis(x: StridedView, layout: int) -> int:
    """Return the axis of the channels in one of MindSpore's layouts."""
    return 1 if layout == CHANNELS_FIRST or len(x.shape) == 5 else len(x.shape) - 1


@rule("BiasAdd")
def _bias_add(use: Use, x: StridedView, bias: StridedView, layout: int) -> StridedView:
    new_axes = (..., *[None] * (len(x.shape) - 1 - channel_axis(x, layout)))
    return x + bias[new_axes]


@rule("BiasAddGrad")
def _bias_grad(use: Use, dy: StridedView, layout: int) -> StridedView:
    return total(dy, [axis for axis in range(len(dy.shape)) if axis != channel_axis(dy, layout)])


def _below_largest(x: StridedView, axes: Any) -> StridedView:
    return x - reduce(x, "maximum", axes_of(x, axes))


@rule("Softmax")
def _softmax(use: Use, x: StridedView, axes: Any) -> StridedView:
    powers = _below_largest(x, axes).then("exp")
    return powers / total(powers, axes)


@rule("LogSoftmax")
def _log_softmax(use: Use, x: StridedView, axis: int) -> StridedView:
    shifted = _below_largest(x, axis)
    return shifted - total(shifted.then("exp"), axis).then("log")


rule("SoftmaxBackward", lambda use, dy, y, axis: y * (dy - total(y * dy, axis)))
rule("LogSoftmaxGrad", lambda use, y, dy, axis: dy - y.then("exp") * total(dy, axis))


def _reduced(losses: StridedView, reduction: int) -> StridedView:
    return mean(losses) if reduction == _MEAN else total(losses) if reduction == _SUM else losses


def _spread(dy: StridedView, x: StridedView, reduction: int) -> StridedView:
    return dy / x.size if reduction == _MEAN else dy


@rule("SmoothL1Loss")
def _smooth_l1(use: Use, x: StridedView, target: StridedView, beta: float, reduction: int) -> StridedView:
    gap = (x - target).then("abs")
    return _reduced((gap < beta).then("where", gap * gap * 0.5 / beta, gap - 0.5 * beta), reduction)


@rule("SmoothL1LossGrad")
def _smooth_l1_grad(
    use: Use, x: StridedView, target: StridedView, dy: StridedView, beta: float, reduction: int
) -> StridedView:
    return ((x - target) / beta).then("maximum", -1).then("minimum", 1) * _spread(dy, x, reduction)


@rule("BCEWithLogitsLoss")
def _logistic(
    use: Use,
    x: StridedView,
    target: StridedView,
    weight: StridedView | None,
    positive: StridedView | None,
    reduction: int,
) -> StridedView:
    losses = (1 - target) * x.then("softplus") + target * (positive or 1) * (-x).then("softplus")
    return _reduced(losses * (weight or 1), reduction)


@rule("BinaryCrossEntropyWithLogitsBackward")
def _logistic_grad(
    use: Use, dy: StridedView, x: StridedView, target: StridedView, weight: Any, positive: Any, reduction: int
) -> StridedView:
    slope = (1 - target) * x.then("sigmoid") - target * (positive or 1) * (-x).then("sigmoid")
    return slope * (weight or 1) * _spread(dy, x, reduction)

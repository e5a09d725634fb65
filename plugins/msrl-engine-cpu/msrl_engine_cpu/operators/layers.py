"""Dense layers, activations and losses, with their gradients."""

import math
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
    return x + bias[(..., *[None] * (len(x.shape) - 1 - channel_axis(x, layout)))]


@rule("BiasAddGrad")
def _bias_grad(use: Use, dy: StridedView, layout: int) -> StridedView:
    return total(dy, [axis for axis in range(len(dy.shape)) if axis != channel_axis(dy, layout)])


def _elu(x: StridedView, alpha: float) -> StridedView:
    return (x > 0).then("where", x, x.then("expm1") * alpha)


def _gelu_tanh(x: StridedView) -> StridedView:
    return (math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)).then("tanh")


rule("ReLU", lambda use, x: x.then("relu"))
rule("ReluGrad", lambda use, dy, y: dy.then("relu_grad", y))
rule("ReLU6", lambda use, x: x.then("relu").then("minimum", 6))
rule("ReLU6Grad", lambda use, dy, x: ((x > 0) & (x <= 6)).then("where", dy, 0))
rule("TanhGrad", lambda use, y, dy: dy.then("tanh_grad", y))
rule("SigmoidGrad", lambda use, y, dy: dy.then("sigmoid_grad", y))
rule("SoftplusGrad", lambda use, dy, x: dy * x.then("sigmoid"))
rule("Elu", lambda use, x, alpha: _elu(x, alpha))
rule("EluGrad", lambda use, dy, y: (y < 0).then("where", dy * (y + 1), dy))
rule("SeLU", lambda use, x: _elu(x, 1.6732632423543772) * 1.0507009873554805)
rule("Softsign", lambda use, x: x / (1 + x.then("abs")))
rule("SiLU", lambda use, x: x * x.then("sigmoid"))
rule("SiLUGrad", lambda use, dy, x: dy * x.then("sigmoid") * (1 + x * (1 - x.then("sigmoid"))))
rule("Mish", lambda use, x: x * x.then("softplus").then("tanh"))
rule("GeLU", lambda use, x: 0.5 * x * (1 + _gelu_tanh(x)))


@rule("GeLUGrad")
def _gelu_grad(use: Use, dy: StridedView, x: StridedView, _: StridedView) -> StridedView:
    slope = math.sqrt(2 / math.pi) * (1 + 3 * 0.044715 * x * x)
    return dy * 0.5 * (1 + _gelu_tanh(x) + (x * slope).then("tanh_grad", _gelu_tanh(x)))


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

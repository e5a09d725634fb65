"""Activations, with their gradients."""

import math

from msrl_engine_cpu.operators.rules import Use, elementwise, rule
from msrl_engine_cpu.operators.shapes import concatenate, split
from msrl_engine_cpu.reductions import total
from msrl_engine_cpu.view import StridedView

_FAST_GELU = 1.702


def _elu(x: StridedView, alpha: float) -> StridedView:
    return (x > 0).then("where", x, x.then("expm1") * alpha)


def _gelu_tanh(x: StridedView) -> StridedView:
    return (math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)).then("tanh")


elementwise("ReLU", lambda use, x: x.then("relu"))
elementwise("ReluGrad", lambda use, dy, y: dy.then("relu_grad", y))
elementwise("ReLU6", lambda use, x: x.then("relu").then("minimum", 6))
elementwise("ReLU6Grad", lambda use, dy, x: ((x > 0) & (x <= 6)).then("where", dy, 0))
elementwise("TanhGrad", lambda use, y, dy: dy.then("tanh_grad", y))
elementwise("SigmoidGrad", lambda use, y, dy: dy.then("sigmoid_grad", y))
elementwise("SoftplusGrad", lambda use, dy, x: dy * x.then("sigmoid"))
elementwise("Elu", lambda use, x, alpha: _elu(x, alpha))
elementwise("EluGrad", lambda use, dy, y: (y < 0).then("where", dy * (y + 1), dy))
elementwise("SeLU", lambda use, x: _elu(x, 1.6732632423543772) * 1.0507009873554805)
elementwise("Softsign", lambda use, x: x / (1 + x.then("abs")))
elementwise("SiLU", lambda use, x: x * x.then("sigmoid"))
elementwise("Mish", lambda use, x: x * x.then("softplus").then("tanh"))
elementwise("GeLU", lambda use, x: 0.5 * x * (1 + _gelu_tanh(x)))


@elementwise("SiLUGrad")
def _silu_grad(use: Use, dy: StridedView, x: StridedView) -> StridedView:
    return dy * x.then("sigmoid") * (1 + x * (1 - x.then("sigmoid")))


@elementwise("GeLUGrad")
def _gelu_grad(use: Use, dy: StridedView, x: StridedView, _: StridedView) -> StridedView:
    slope = math.sqrt(2 / math.pi) * (1 + 3 * 0.044715 * x * x)
    return dy * 0.5 * (1 + _gelu_tanh(x) + (x * slope).then("tanh_grad", _gelu_tanh(x)))


def _hard_sigmoid(x: StridedView) -> StridedView:
    return (x + 3).then("relu").then("minimum", 6) / 6


def _beyond(x: StridedView, limit: float, value: StridedView) -> StridedView:
    """Return `value`, or 0 where `x` is within `limit` of zero."""
    return (x.then("abs") <= limit).then("where", 0, value)


elementwise("CeLU", lambda use, x, alpha: (x > 0).then("where", x, (x / alpha).then("expm1") * alpha))
elementwise("FastGeLU", lambda use, x: x * (x * _FAST_GELU).then("sigmoid"))
elementwise("FastGeLUGrad", lambda use, dy, x: _silu_grad(use, dy, x * _FAST_GELU))
elementwise("HSigmoid", lambda use, x: _hard_sigmoid(x))
elementwise("HSigmoidGrad", lambda use, dy, x: (-x.then("abs") <= -3).then("where", 0, dy / 6))
elementwise("HSwish", lambda use, x: x.then("maximum", -3) * _hard_sigmoid(x))
elementwise("HSwishGrad", lambda use, dy, x: (x < -3).then("where", 0, (x > 3).then("where", dy, dy * (x / 3 + 0.5))))
elementwise("HShrink", lambda use, x, limit: _beyond(x, limit, x))
elementwise("SoftShrink", lambda use, x, limit: _beyond(x, limit, x - x.then("sign") * limit))
elementwise("HShrinkGrad SoftShrinkGrad", lambda use, dy, x, limit: _beyond(x, limit, dy))


def _slopes(x: StridedView, weight: StridedView) -> StridedView:
    """Return PReLU's weights, shaped to broadcast along the channels of `x`."""
    return weight.reshape(-1, *[1] * (len(x.shape) - 2))


rule("PReLU", lambda use, x, weight: (x > 0).then("where", x, x * _slopes(x, weight)))


@rule("PReLUGrad")
def _prelu_grad(use: Use, dy: StridedView, x: StridedView, weight: StridedView) -> tuple[StridedView, StridedView]:
    others = [axis for axis in range(len(x.shape)) if axis != 1 or weight.size == 1]
    return (x > 0).then("where", dy, dy * _slopes(x, weight)), total((x > 0).then("where", 0, dy * x), others)


def _gated(x: StridedView, axis: int) -> tuple[StridedView, StridedView]:
    values, gates = split(x, axis, [x.shape[axis] // 2] * 2)
    return values, gates.then("sigmoid")


rule("GLU", lambda use, x, axis: math.prod(_gated(x, axis)))


@rule("GluGrad")
def _glu_grad(use: Use, dy: StridedView, x: StridedView, axis: int) -> StridedView:
    values, gates = _gated(x, axis)
    return concatenate([dy * gates, (dy * values).then("sigmoid_grad", gates)], axis)

"""The steps of MindSpore's optimisers, each as its CPU kernel defines it."""

from typing import Any

from msrl_engine_cpu.operators.rules import Use, rule
from msrl_engine_cpu.view import StridedView

Views = tuple[StridedView, ...]


def _toward(average: StridedView, value: StridedView, decay: Any) -> StridedView:
    return average + (value - average) * (1 - decay)


def _corrected(rate: StridedView, power1: StridedView, power2: StridedView) -> StridedView:
    return rate * (1 - power2).then("sqrt") / (1 - power1)


@rule("Adam", writes=(0, 1, 2))
def _adam(use: Use, weight: StridedView, mean: StridedView, square: StridedView, *rest: Any) -> Views:
    power1, power2, rate, beta1, beta2, epsilon, gradient = (use.tensor(item, "float32") for item in rest[:7])
    rate = _corrected(rate, power1, power2)
    operands = (weight, mean, square, gradient, rate, beta1, beta2, epsilon)
    stepped, mean, square = use.program.apply_many("adam", operands, ("float32",) * 3)
    if use.attributes["use_nesterov"]:
        stepped = weight - rate * _toward(mean, gradient, beta1) / (square.then("sqrt") + epsilon)
    return stepped, mean, square


@rule("AdamWeightDecay", writes=(0, 1, 2))
def _adam_weight_decay(use: Use, weight: StridedView, mean: StridedView, square: StridedView, *rest: Any) -> Views:
    rate, beta1, beta2, epsilon, decay, gradient = (use.tensor(item, "float32") for item in rest[:6])
    operands = (weight * (1 - rate * decay), mean, square, gradient, rate, beta1, beta2, epsilon)
    return use.program.apply_many("adam", operands, ("float32",) * 3)


@rule("ApplyRMSProp", writes=(0, 1, 2))
def _rmsprop(
    use: Use,
    weight: StridedView,
    square: StridedView,
    moment: StridedView,
    rate: StridedView,
    gradient: StridedView,
    *rest: Any,
) -> Views:
    decay, momentum, epsilon = rest[:3]
    square = _toward(square, gradient * gradient, decay)
    moment = moment * momentum + gradient * rate / (square + epsilon).then("sqrt")
    return weight - moment, square, moment


@rule("ApplyCenteredRMSProp", writes=(0, 1, 2, 3))
def _centred_rmsprop(
    use: Use, weight: StridedView, mean: StridedView, square: StridedView, moment: StridedView, *rest: Any
) -> Views:
    gradient, rate, decay, momentum, epsilon = rest[:5]
    mean, square = _toward(mean, gradient, decay), _toward(square, gradient * gradient, decay)
    variance = square - mean * mean + epsilon
    moment = (variance <= 0).then("where", moment, moment * momentum + gradient * rate / variance.then("sqrt"))
    return (variance <= 0).then("where", weight, weight - moment), mean, square, moment


@rule("ApplyMomentum", writes=(0, 1))
def _momentum(
    use: Use,
    weight: StridedView,
    velocity: StridedView,
    rate: StridedView,
    gradient: StridedView,
    momentum: StridedView,
    _: Any,
) -> Views:
    velocity = velocity * momentum + gradient  # the CPU kernel ignores `use_nesterov`
    return weight - velocity * rate, velocity


@rule("SGD", writes=(0, 3, 5))
def _sgd(
    use: Use,
    weight: StridedView,
    gradient: StridedView,
    rate: StridedView,
    velocity: StridedView,
    momentum: StridedView,
    *rest: Any,
) -> Views:
    first, settings = rest[0], use.attributes
    if settings["weight_decay"]:
        gradient = gradient + weight * settings["weight_decay"]
    moved = (first > 0).then("where", gradient, velocity * momentum + gradient * (1 - settings["dampening"]))
    direction = gradient + moved * momentum if settings["nesterov"] else moved
    used = momentum > 0
    stepped = weight - used.then("where", direction, gradient) * rate
    return stepped, used.then("where", moved, velocity), used.then("where", 0, first)

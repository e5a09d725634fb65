"""The optimisers that have a name. Each is given its learning rate before every step."""

import inspect
import math
from collections.abc import Sequence
from typing import Any

from mindspore import Parameter, Tensor, nn, ops

from msrl_algos_common.components import as_table
from msrl_core import InputError
from msrl_core.config.component import build_component, component_class

_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315


def build_optimizer(given: Any, weights: Sequence[Parameter], epsilon: float) -> nn.Optimizer:
    """Return the optimiser that a setting names. `epsilon` is the default `eps` of those in this module."""
    table = as_table(given, "adam")
    if rates := sorted(table.keys() & {"learning_rate", "lr"}):
        raise InputError(f"The optimizer table has {rates[0]}. Set algorithm.learning_rate instead.")
    cls = component_class("optimizer", table, nn.Optimizer)
    defaults = {"learning_rate": 1e-3} | ({"eps": epsilon} if cls.__module__ == __name__ else {})
    arguments = inspect.signature(cls.__init__).parameters  # type: ignore[misc]
    table = {name: value for name, value in defaults.items() if name in arguments} | table
    try:
        return build_component("optimizer", table, nn.Optimizer, list(weights))
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot build the optimizer {cls.__name__}: {error} Check its settings.") from error


class Adam(nn.Adam):
    """Kingma and Ba 2015, arXiv:1412.6980. `weight_decay` is added to the gradient."""

    def __init__(
        self, weights: Any, beta1: float = 0.9, beta2: float = 0.999, eps: float = 1e-8, weight_decay: float = 0.0
    ) -> None:
        first = float(beta1) or 1e-30  # MindSpore refuses 0
        super().__init__(weights, 1e-3, first, float(beta2), float(eps), weight_decay=float(weight_decay))


class AdamW(Adam):
    """Adam with decoupled weight decay of matrices and kernels: Loshchilov and Hutter 2019, arXiv:1711.05101.

    MindSpore's `AdamWeightDecay` lacks Adam's bias correction. Vectors are spared, since a log deviation or a log
    temperature should not be drawn to 0.
    """

    def __init__(
        self, weights: Any, beta1: float = 0.9, beta2: float = 0.999, eps: float = 1e-8, weight_decay: float = 0.01
    ) -> None:
        super().__init__(weights, beta1, beta2, eps)
        self.shrinkage = _at_least_zero("weight_decay", weight_decay)

    def construct(self, gradients: tuple[Tensor, ...]) -> Any:
        for weight in self.parameters:
            if weight.ndim > 1:
                ops.assign(weight, weight * (1 - self.learning_rate * self.shrinkage))
        return super().construct(gradients)


class RMSProp(nn.RMSProp):
    """`eps` is added under the root, as in TensorFlow."""

    def __init__(
        self,
        weights: Any,
        decay: float = 0.99,
        momentum: float = 0.0,
        eps: float = 1e-8,
        centered: bool = False,
        weight_decay: float = 0.0,
    ) -> None:
        settings = float(decay), _momentum(momentum), float(eps)
        super().__init__(weights, 1e-3, *settings, centered=centered, weight_decay=float(weight_decay))


class SGD(nn.SGD):
    """Gradient descent, with momentum if that is above 0."""

    def __init__(self, weights: Any, momentum: float = 0.0, nesterov: bool = False, weight_decay: float = 0.0) -> None:
        super().__init__(weights, 1e-3, _momentum(momentum), weight_decay=float(weight_decay), nesterov=nesterov)


class Muon(nn.Optimizer):
    """Steps matrices and kernels along their orthogonalised Nesterov momentum, and all else as Adam does.

    Steps are scaled to the size of Adam's, so one learning rate suits both: Liu et al. 2025, arXiv:2502.16982.
    """

    def __init__(
        self, weights: Any, momentum: float = 0.95, weight_decay: float = 0.0, steps: int = 5, eps: float = 1e-8
    ) -> None:
        super().__init__(1e-3, weights)
        if type(steps) is not int or not 1 <= steps <= 20:
            raise ValueError(f"steps is {steps}, but must be a whole number from 1 to 20.")
        self.momentum, self.steps, self.eps = _momentum(momentum), steps, _at_least_zero("eps", eps)
        self.shrinkage = _at_least_zero("weight_decay", weight_decay)
        self.means, self.squares = (self.parameters.clone(name, init="zeros") for name in ("means", "squares"))
        self.powers = Parameter(Tensor([1.0, 1.0]), name="powers", requires_grad=False)
        self.betas = Tensor([0.9, 0.999])
        self.sizes = tuple(_step_size(weight.shape) for weight in self.parameters)

    def construct(self, gradients: tuple[Tensor, ...]) -> Tensor:
        powers = self.powers * self.betas
        ops.assign(self.powers, powers)
        for i in range(len(gradients)):
            weight, gradient, decay = self.parameters[i], gradients[i], self.momentum if self.sizes[i] else 0.9
            mean = decay * self.means[i] + (1 - decay) * gradient
            ops.assign(self.means[i], mean)
            if self.sizes[i]:
                direction = orthogonalised(decay * mean + (1 - decay) * gradient, self.steps)
                step = self.sizes[i] * direction + self.shrinkage * weight
            else:
                square = 0.999 * self.squares[i] + 0.001 * ops.square(gradient)
                ops.assign(self.squares[i], square)
                step = mean / (1 - powers[0]) / (ops.sqrt(square / (1 - powers[1])) + self.eps)
            ops.assign(weight, weight - self.learning_rate * step)
        return powers


def orthogonalised(update: Tensor, steps: int) -> Tensor:
    """Return `update`, taken as a matrix, with its singular values brought near 1 by Newton-Schulz iterations."""
    x = update.reshape(update.shape[0], -1)
    tall = x.shape[0] > x.shape[1]
    x = (x.T if tall else x) / (ops.sqrt(ops.square(x).sum()) + 1e-12)
    for _ in range(steps):
        gram = ops.matmul(x, x.T)
        x = _NEWTON_SCHULZ[0] * x + ops.matmul(_NEWTON_SCHULZ[1] * gram + _NEWTON_SCHULZ[2] * ops.matmul(gram, gram), x)
    return (x.T if tall else x).reshape(update.shape)


def _step_size(shape: tuple[int, ...]) -> float:
    """Return what gives an orthogonal matrix of this shape the size of an Adam step, or 0 for what is no matrix."""
    sides = (shape[0], math.prod(shape[1:])) if shape else (1,)
    return 0.2 * math.sqrt(max(sides)) if min(sides) > 1 else 0.0


def _momentum(value: float) -> float:
    if not 0 <= value < 1:
        raise ValueError(f"momentum is {value}, but must be at least 0 and below 1.")
    return float(value)


def _at_least_zero(name: str, value: float) -> float:
    if not value >= 0:
        raise ValueError(f"{name} is {value}, but must be at least 0.")
    return float(value)

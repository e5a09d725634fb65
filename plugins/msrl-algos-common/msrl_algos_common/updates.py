"""Cells that update weights: losses, gradient steps and target network updates."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Parameter, ParameterTuple, Tensor, nn, ops

from msrl_algos_common.optimizers import build_optimizer
from msrl_core import InputError
from msrl_core.arrays import Array, is_parameter
from msrl_state.adoption import contained, name_apart, optimizer_parts

__all__ = ["Descent", "Follow", "Gradient", "Loss", "Update", "frozen_copy", "named_terms", "own_parameters"]


class Loss(nn.Cell):
    """The base of losses, which are built as `cls(model, config, **settings)`. Parameters that one adds are trained.

    Attributes:
        terms: The names under which the scalars that it returns are logged. The first is the loss.
        reads: For a `RolloutLearner`, the fields that `construct` takes after `seen`.
    """

    terms: tuple[str, ...] = ("loss",)
    reads: tuple[str, ...] = ()

    def __init__(self, model: Any, config: Any) -> None:
        super().__init__(auto_prefix=False)
        self.model = model


class Descent(nn.Cell):
    """An optimiser step at a given learning rate, after clipping the gradients' global norm (unless that is 0)."""

    def __init__(
        self, weights: Sequence[Parameter], max_norm: float, optimizer: Any = "adam", epsilon: float = 1e-8
    ) -> None:
        super().__init__(auto_prefix=False)
        self.optimizer, self.max_norm = build_optimizer(optimizer, name_apart(weights), epsilon), max_norm
        self._state = optimizer_parts(self.optimizer)  # now, since a Cell that is built later can change their order

    @property
    def weights(self) -> Sequence[Parameter]:
        """The Parameters that it trains, in the order of their gradients."""
        return self.optimizer.parameters

    def construct(self, rate: Tensor, gradients: tuple[Tensor, ...]) -> Tensor:
        if self.max_norm:
            norm = ops.sqrt(ops.addn(tuple(map(_sum_of_squares, gradients))))
            scale = ops.clamp(self.max_norm / (norm + 1e-6), max=1.0)
            gradients = tuple(map(_scaled, gradients, (scale,) * len(gradients)))
        ops.assign(self.optimizer.learning_rate, rate)
        self.optimizer(gradients)
        return rate

    def state_parts(self) -> Mapping[str, Parameter]:
        """Return the optimiser's own Parameters, by name."""
        return self._state


def _sum_of_squares(gradient: Tensor) -> Tensor:
    return ops.square(gradient).sum()


def _scaled(gradient: Tensor, scale: Tensor) -> Tensor:
    return gradient * scale


class Update(nn.Cell):
    """One gradient step of `descent` on `loss`, a Cell that returns the loss and at least one more tensor."""

    def __init__(self, loss: nn.Cell, descent: Descent) -> None:
        super().__init__(auto_prefix=False)
        self.loss, self.descent = loss, descent
        self.gradient = ms.value_and_grad(loss, None, descent.weights, has_aux=True)

    def construct(self, rate: Tensor, *batch: Any) -> tuple[Tensor, ...]:
        results, gradients = self.gradient(*batch)
        self.descent(rate, gradients)
        return results


class Gradient(nn.Cell):
    """The first half of an `Update`: it returns the gradient for each of `weights`, and then the loss's results."""

    def __init__(self, loss: nn.Cell, weights: Sequence[Parameter]) -> None:
        super().__init__(auto_prefix=False)
        self.loss, self.gradient = loss, ms.value_and_grad(loss, None, weights, has_aux=True)

    def construct(self, *batch: Any) -> tuple[Tensor, ...]:
        results, gradients = self.gradient(*batch)
        return gradients + results


def named_terms(loss: Loss, scalars: Sequence[Array]) -> dict[str, Array]:
    """Return the scalars that a bound loss gives, by the names in its `terms`."""
    if len(scalars) != len(loss.terms) or any(scalar.size != 1 for scalar in scalars):
        raise InputError(
            f"{type(loss).__name__} returns figures of shapes {[scalar.shape for scalar in scalars]}, but its `terms` "
            f"are {loss.terms}. Return one scalar for each name."
        )
    return dict(zip(loss.terms, scalars, strict=True))


def own_parameters(loss: nn.Cell, model: nn.Cell) -> Mapping[str, Parameter]:
    """Return the Parameters that a user's loss adds to those of the model, by name."""
    shared = set(map(id, model.get_parameters()))
    return {name: part for name, part in loss.parameters_and_names() if id(part) not in shared}


def frozen_copy(network: nn.Cell) -> nn.Cell:
    """Return a target network: equal to `network`, and not trained.

    It has its own Parameters, which `Follow` moves. Buffers and arrays are shared, so that it sees them change.
    """
    held = (found.value for found in contained(network) if not is_parameter(found.value))
    target = copy.deepcopy(network, {id(part): part for part in held if isinstance(part, Tensor | np.ndarray)})
    for parameter in target.get_parameters():
        parameter.requires_grad = False
    return target


class Follow(nn.Cell):
    """A Polyak update, which moves each target network the fraction `tau` of the way to its source."""

    def __init__(self, targets: Sequence[nn.Cell], sources: Sequence[nn.Cell], tau: float) -> None:
        super().__init__(auto_prefix=False)
        pairs = {
            id(target): (target, source)
            for networks in zip(targets, sources, strict=True)
            for target, source in zip(*(network.get_parameters() for network in networks), strict=True)
            if target is not source
        }
        followed = {id(source): source for _, source in pairs.values()}  # a shared encoder may have several targets
        self.targets = ParameterTuple(name_apart(target for target, _ in pairs.values()))
        self.sources = ParameterTuple(name_apart(followed.values()))
        self.positions = tuple(list(followed).index(id(source)) for _, source in pairs.values())
        self.tau, self.done = tau, Tensor(np.zeros((), np.float32))

    def construct(self) -> Tensor:
        return ops.depend(self.done, tuple(map(self._move, self.targets, self.positions)))

    def _move(self, target: Parameter, position: int) -> Tensor:
        source = self.sources[position]
        copies = self.tau == 1 or not source.is_floating_point()  # such as a count of batches
        return ops.assign(target, source if copies else target + self.tau * (source - target))

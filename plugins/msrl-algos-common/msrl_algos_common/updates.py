"""Cells that change weights: a step down a loss's gradient, and a target network following its source."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Parameter, ParameterTuple, Tensor, nn, ops

from msrl_core.arrays import is_parameter
from msrl_state.adoption import contained, name_apart, optimizer_parts

__all__ = ["Descent", "Follow", "Update", "frozen_copy", "own_parameters"]

_OPTIMIZERS = {
    "adam": lambda weights, epsilon: nn.Adam(weights, eps=epsilon),
    "rmsprop": lambda weights, epsilon: nn.RMSProp(weights, decay=0.99, epsilon=epsilon),
}


class Descent(nn.Cell):
    """Clips gradients to a global norm, unless that is 0, and takes one optimiser step at the given rate."""

    def __init__(
        self, weights: Sequence[Parameter], max_norm: float, optimizer: str = "adam", epsilon: float = 1e-8
    ) -> None:
        super().__init__(auto_prefix=False)
        self.optimizer, self.max_norm = _OPTIMIZERS[optimizer](name_apart(weights), epsilon), max_norm
        self._state = optimizer_parts(self.optimizer)  # now, since a Cell that is built later can change their order

    def construct(self, rate: Tensor, gradients: tuple[Tensor, ...]) -> Tensor:
        if self.max_norm:
            norm = ops.sqrt(ops.addn([ops.square(gradient).sum() for gradient in gradients]))
            scale = ops.clamp(self.max_norm / (norm + 1e-6), max=1.0)
            gradients = tuple([gradient * scale for gradient in gradients])
        ops.assign(self.optimizer.learning_rate, rate)
        self.optimizer(gradients)
        return rate

    def state_parts(self) -> Mapping[str, Parameter]:
        """Name the optimiser's own Parameters."""
        return self._state


class Update(nn.Cell):
    """One step of `descent` on `loss`, a Cell that returns the loss and at least one more tensor to pass on."""

    def __init__(self, loss: nn.Cell, descent: Descent) -> None:
        super().__init__(auto_prefix=False)
        self.loss, self.descent = loss, descent
        self.gradient = ms.value_and_grad(loss, None, descent.optimizer.parameters, has_aux=True)

    def construct(self, rate: Tensor, *batch: Any) -> tuple[Tensor, ...]:
        results, gradients = self.gradient(*batch)
        self.descent(rate, gradients)
        return results


def own_parameters(loss: nn.Cell, model: nn.Cell) -> Mapping[str, Parameter]:
    """Name the Parameters that a user's loss adds to those of the model."""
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
    """Moves each target network the share `tau` of the way to its source."""

    def __init__(self, targets: Sequence[nn.Cell], sources: Sequence[nn.Cell], tau: float) -> None:
        super().__init__(auto_prefix=False)
        self.targets, self.sources = (
            ParameterTuple(name_apart(parameter for network in networks for parameter in network.get_parameters()))
            for networks in (targets, sources)
        )
        self.tau, self.done = tau, Tensor(np.zeros((), np.float32))

    def construct(self) -> Tensor:
        for i in range(len(self.targets)):
            target, source = self.targets[i], self.sources[i]
            copies = self.tau == 1 or not source.is_floating_point()  # such as a count of batches
            ops.assign(target, source if copies else target + self.tau * (source - target))
        return self.done

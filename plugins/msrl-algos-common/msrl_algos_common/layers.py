"""Seeded layers, whose initial weights come from a NumPy generator and so are the same on every machine."""

import copy
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from mindspore import Tensor, nn

from msrl_algos_common.config import ACTIVATIONS
from msrl_core.config.component import build_component
from msrl_core.system.memory import require_memory

__all__ = ["Layers"]

_COPIES = 16  # a weight's gradient, moments and target, in up to three networks, and scratch space


class Layers:
    """A factory of seeded layers. Weights are orthogonal with zero biases, or else uniform in ±1 / sqrt(inputs)."""

    def __init__(self, seed: int, activation: Any, orthogonal: bool, layer_norm: bool = False) -> None:
        self._generator = np.random.default_rng(seed)
        self._activation, self._orthogonal, self._layer_norm = activation, orthogonal, layer_norm

    def normalized(self) -> "Layers":
        """Return a factory like this one, with `layer_norm` on. The two share one generator."""
        layers = copy.copy(self)
        layers._layer_norm = True
        return layers

    def mlp(self, inputs: int, hidden: Sequence[int], outputs: int, last_gain: float = 1.0) -> nn.Cell:
        """Return an MLP from `inputs` features, through the `hidden` widths, to a linear layer of `outputs`."""
        sizes = [inputs, *hidden]
        stack = [part for pair in itertools.pairwise(sizes) for part in self._hidden(*pair)]
        return nn.SequentialCell([*stack, self.dense(sizes[-1], outputs, last_gain)])

    def activated(self, inputs: int, outputs: int) -> nn.Cell:
        """Return one dense layer with its activation."""
        return nn.SequentialCell(self._hidden(inputs, outputs))

    def activation(self) -> nn.Cell:
        """Return the activation that the settings name."""
        if isinstance(self._activation, str) and self._activation in ACTIVATIONS:
            return getattr(nn, ACTIVATIONS[self._activation])()
        return build_component("activation", self._activation, nn.Cell)

    def norm(self, size: int) -> nn.Cell:
        """Return a layer normalisation of the last axis."""
        return nn.LayerNorm((size,), epsilon=1e-5)

    def dense(self, inputs: int, outputs: int, gain: float = math.sqrt(2)) -> nn.Cell:
        """Return a linear layer."""
        return nn.Dense(inputs, outputs, **self._weights((outputs, inputs), gain))

    def convolution(
        self, inputs: int, outputs: int, size: int | Sequence[int], stride: int = 1, padding: str = "valid"
    ) -> nn.Cell:
        """Return a 2-D convolution. With the padding `same` and a stride of 1, it keeps the image's size."""
        kernel = tuple(np.broadcast_to(size, 2).tolist())
        weights = self._weights((outputs, inputs, *kernel), math.sqrt(2))
        return nn.Conv2d(inputs, outputs, kernel, stride, pad_mode=padding, has_bias=True, **weights)

    def _hidden(self, inputs: int, outputs: int) -> list[nn.Cell]:
        return [self.dense(inputs, outputs), *([self.norm(outputs)] if self._layer_norm else []), self.activation()]

    def _weights(self, shape: tuple[int, ...], gain: float) -> dict[str, Any]:
        outputs, inputs = shape[0], math.prod(shape[1:])
        what = f"Training a layer of {inputs:,} by {outputs:,}"
        require_memory(4 * _COPIES * inputs * outputs, what, "Make algorithm.hidden or the observations smaller.")
        if self._orthogonal:
            basis, triangle = np.linalg.qr(self._generator.standard_normal(sorted((inputs, outputs), reverse=True)))
            basis *= gain * np.sign(np.diag(triangle))
            weight, bias = basis if outputs >= inputs else basis.T, np.zeros(outputs)
        else:
            weight, bias = (self._generator.uniform(-1, 1, size) / math.sqrt(inputs) for size in (shape, outputs))
        weight = np.ascontiguousarray(weight.reshape(shape), np.float32)
        return {"weight_init": Tensor(weight), "bias_init": Tensor(bias.astype(np.float32))}


def call_each(cells: nn.CellList, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return what each Cell gives for its own input. MindSpore compiles `map` seven times as fast as a loop."""
    return tuple(map(_call, cells, inputs))


def _call(cell: nn.Cell, value: Any) -> Any:
    return cell(value)

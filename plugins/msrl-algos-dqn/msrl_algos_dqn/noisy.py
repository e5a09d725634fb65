"""Noisy layers, with factorised Gaussian noise: eq. 10 and 11 of Fortunato et al. 2018, arXiv:1706.10295."""

import math
from typing import Any

import numpy as np
from mindspore import Tensor, nn, ops

_FIRST_DEVIATION = 0.5  # over the root of a layer's inputs


class NoisyLayers(nn.Cell):
    """The learned deviations of the weights in a `QNetwork`'s head, whose own weights are the means.

    They are kept apart from it, so that targets, evaluation, export and compression see an ordinary network.

    Attributes:
        size: How many standard normal values it takes for one draw of all the weights.
    """

    def __init__(self, head: nn.SequentialCell) -> None:
        super().__init__()
        dense = {position: layer for position, layer in enumerate(head) if isinstance(layer, nn.Dense)}
        self.deviations = nn.CellList([_deviations(layer.in_channels, layer.out_channels) for layer in dense.values()])
        self.size, self.length = 0, len(head)
        self.positions, spans = tuple(dense), []
        for layer in dense.values():
            spans.append((self.size, self.size + layer.in_channels, self.size + layer.in_channels + layer.out_channels))
            self.size = spans[-1][2]
        self.spans = tuple(spans)

    def construct(self, network: Any, prepared: Any, noise: Tensor | None = None) -> Tensor:
        """Return `network(prepared, whole=True)` under `noise` `[B, size]`, or by default one new draw for all rows."""
        if noise is None:
            noise = ops.standard_normal((1, self.size))
        factors, x, i = ops.sign(noise) * ops.sqrt(ops.abs(noise)), network.encoder(prepared), 0
        for position in range(self.length):
            y = network.head[position](x)
            if position in self.positions:
                start, middle, end = self.spans[i]
                y = y + self.deviations[i](x * factors[:, start:middle]) * factors[:, middle:end]
                i = i + 1
            x = y
        return network.by_action(x)


def _deviations(inputs: int, outputs: int) -> nn.Dense:
    deviation = _FIRST_DEVIATION / math.sqrt(inputs)
    weight, bias = (Tensor(np.full(shape, deviation, np.float32)) for shape in ((outputs, inputs), outputs))
    return nn.Dense(inputs, outputs, weight_init=weight, bias_init=bias)

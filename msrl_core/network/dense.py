"""Networks of dense layers."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import mindspore as ms
from mindspore import Tensor, nn

from msrl_core.errors import InputError


class FullyConnectedNet(nn.Cell):
    """Two dense layers with a ReLU between them: `[*, input_size]` to float32 `[*, output_size]`.

    The weights start Xavier-uniform. They stay float32 whatever `compute_type` the layers calculate in.
    """

    def __init__(self, input_size: int, hidden_size: int, output_size: int, compute_type: Any = ms.float32) -> None:
        super().__init__()
        self.linear1 = nn.Dense(input_size, hidden_size, weight_init="XavierUniform")
        self.linear2 = nn.Dense(hidden_size, output_size, weight_init="XavierUniform")
        self.relu = nn.ReLU()
        if compute_type != ms.float32:
            self.linear1.to_float(compute_type)
            self.linear2.to_float(compute_type)

    def construct(self, x: Tensor) -> Tensor:
        return self.linear2(self.relu(self.linear1(x))).astype(ms.float32)


_RELU = nn.ReLU()


class FullyConnectedLayers(nn.Cell):
    """A stack of activated dense layers, the last one included: `[*, first size]` to `[*, last size]`.

    Args:
        fc_layer_params: The input's size, then each layer's. At least three sizes.
        dropout_layer_params: For each layer, the probability that an output is dropped in training mode.
        activation_fn: The Cell that follows each layer, or None for no activation.
        weight_init: How the weights start, in any form that `nn.Dense` takes.
        bias_init: How the biases start.
    """

    def __init__(
        self,
        fc_layer_params: Sequence[int],
        dropout_layer_params: Sequence[float] | None = None,
        activation_fn: nn.Cell | None = _RELU,
        weight_init: Any = "normal",
        bias_init: Any = "zeros",
    ) -> None:
        super().__init__()
        count = len(fc_layer_params) - 1
        if count < 2:
            raise InputError(
                f"fc_layer_params is {fc_layer_params}, but needs at least 3 sizes: input, hidden and output."
            )
        rates = [0.0] * count if dropout_layer_params is None else dropout_layer_params
        if len(rates) != count or not all(0 <= rate < 1 for rate in rates):
            raise InputError(f"dropout_layer_params is {rates}. Give {count} rates in [0, 1), one for each layer.")
        layers = []
        for (inputs, outputs), rate in zip(pairwise(fc_layer_params), rates, strict=True):
            layers.append(nn.Dense(inputs, outputs, weight_init, bias_init, activation=activation_fn))
            if rate:
                layers.append(nn.Dropout(p=float(rate)))
        self.layers = nn.SequentialCell(layers)

    def construct(self, x: Tensor) -> Tensor:
        return self.layers(x)

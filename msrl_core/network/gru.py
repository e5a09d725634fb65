"""A recurrent network."""

from typing import Any

from mindspore import Tensor, nn
from mindspore.common.initializer import initializer

from msrl_core.errors import InputError


class GruNet(nn.Cell):
    """Stacked gated recurrent units (Cho et al. 2014, arXiv:1406.1078) over a sequence.

    Args:
        input_size: The size of each step's input.
        hidden_size: The size of the memory, per layer and direction.
        weight_init: How the weights start: a name, a number or an Initializer. The biases start at zero.
        num_layers: How many layers are stacked.
        has_bias: Whether the gates have biases.
        batch_first: Whether `x_in` and `x_out` have the batch axis before the time axis.
        dropout: The probability of dropping an output of any layer but the last, in training mode.
        bidirectional: Whether each layer also reads the sequence backwards.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_init: Any = "normal",
        num_layers: int = 1,
        has_bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
    ) -> None:
        super().__init__()
        if not 0 <= dropout < 1:
            raise InputError(f"dropout is {dropout}. Give the probability of dropping an output, in [0, 1).")
        self.gru = nn.GRU(input_size, hidden_size, num_layers, has_bias, batch_first, float(dropout), bidirectional)
        for parameter in self.gru.get_parameters():
            start = weight_init if parameter.ndim == 2 else "zeros"
            parameter.asnumpy()[...] = initializer(start, parameter.shape).asnumpy()

    def construct(self, x_in: Tensor, h_in: Tensor) -> tuple[Tensor, Tensor]:
        """Return `x_out` and `h_out`.

        With D directions, `x_in` is [T, B, input], `x_out` is [T, B, D * hidden], and both `h` are
        [D * layers, B, hidden].
        """
        return self.gru(x_in, h_in)

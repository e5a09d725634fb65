"""Recurrent Cells. One is built as `cls(inputs, width)`, and maps `(features, state)` to its next state."""

from typing import Any

import numpy as np
from mindspore import Tensor, nn, ops

from msrl_algos_common.components import as_table
from msrl_core import InputError
from msrl_core.config.component import build_component

DEFAULT_WIDTH = 64


class LSTM(nn.Cell):
    """A long short-term memory, whose state is `(output, cell)`. It begins by forgetting little: Gers et al. 2000."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.gates, self.width, self.state_sizes = nn.Dense(inputs + width, 4 * width), width, (width, width)

    def construct(self, features: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        write, keep, candidate, show = ops.split(self.gates(ops.concat((features, state[0]), 1)), self.width, 1)
        cell = ops.sigmoid(keep + 1) * state[1] + ops.sigmoid(write) * ops.tanh(candidate)
        return ops.sigmoid(show) * ops.tanh(cell), cell


class MinGRU(nn.Cell):
    """A GRU whose gate and candidate ignore the state: Feng et al. 2024, arXiv:2410.01201."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.gate, self.candidate = nn.Dense(inputs, width), nn.Dense(inputs, width)

    def construct(self, features: Tensor, state: Tensor) -> Tensor:
        return state + ops.sigmoid(self.gate(features)) * (self.candidate(features) - state)


def build_memory(given: Any) -> tuple[nn.Cell, int, tuple[int, ...]]:
    """Return the Cell that the setting `memory` names, the width of its input, and that of each part of its state."""
    if isinstance(given, bool | float):
        raise InputError(f"algorithm.memory is {given}. Give a width such as 64, a name such as lstm, or 0 for none.")
    table = {"type": "gru", "width": given} if isinstance(given, int) else as_table(given, "gru")
    width = table.pop("width", DEFAULT_WIDTH)
    if type(width) is not int or not 1 <= width <= 4096:
        raise InputError(f"algorithm.memory.width is {width!r}, but it must be a whole number from 1 to 4,096.")
    cell = build_component("memory", table, nn.Cell, width, width)
    sizes = tuple(getattr(cell, "state_sizes", (width, width) if isinstance(cell, nn.LSTMCell) else (width,)))
    if not isinstance(given, int):
        _check(cell, width, sizes)
    return cell, width, sizes


def _check(cell: nn.Cell, width: int, sizes: tuple[int, ...]) -> None:
    features, *state = (Tensor(np.zeros((3, size), np.float32)) for size in (width, *sizes))
    advice = (
        "A memory maps (features, state) to its next state. If that is not one tensor (batch, width), give it "
        "`state_sizes`, the width of each tensor in the tuple."
    )
    try:
        after = cell(features, state[0] if len(state) == 1 else tuple(state))
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{type(cell).__name__} failed on a state of widths {sizes}: {error} {advice}") from error
    shapes = [getattr(part, "shape", None) for part in (after if isinstance(after, tuple | list) else (after,))]
    if shapes != [part.shape for part in state]:
        raise InputError(
            f"For a batch of 3 and a state of widths {sizes}, {type(cell).__name__} returned {shapes}. {advice}"
        )

"""Lets an actor that another algorithm trained choose the same actions here."""

from typing import Any

import numpy as np
from mindspore import Parameter, Tensor, nn, ops

from msrl_algos_common.components import chosen
from msrl_core.environment import Space

_LIMIT = 0.995
"""How near a bound atanh is followed. Beyond, the slope is 1, so that a mean on the bound still has a gradient."""


class Adapter(nn.Cell):
    """Converts the columns of an actor's outputs that are means, and leaves the others.

    `scale` and `shift` map the bounds that the actor was trained with to these. They are trained, so it can leave them.

    Args:
        from_tanh: Whether the actor's choice was the tanh of its output.
        to_tanh: Whether the choice is to be the tanh of this Cell's output.
    """

    def __init__(self, start: int, count: int, from_tanh: bool, to_tanh: bool) -> None:
        super().__init__()
        self.start, self.stop, self.from_tanh, self.to_tanh = start, start + count, from_tanh, to_tanh
        self.scale, self.shift = (Parameter(Tensor(np.full(count, value, np.float32))) for value in (1, 0))

    def construct(self, outputs: Tensor) -> Tensor:
        mean = outputs[:, self.start : self.stop]
        mean = self.shift + self.scale * (ops.tanh(mean) if self.from_tanh else mean)
        parts = [outputs[:, : self.start]] if self.start else []
        if self.to_tanh:
            inside = ops.clamp(mean, -_LIMIT, _LIMIT)
            parts = parts + [0.5 * ops.log((1 + inside) / (1 - inside)) + mean - inside, outputs[:, self.stop :]]  # noqa: RUF005 (a graph cannot unpack)
        else:
            parts = parts + [mean]  # noqa: RUF005
        return parts[0] if len(parts) == 1 else ops.concat(parts, 1)


def add_adapter(head: nn.SequentialCell, space: Space, config: Any, to_tanh: bool) -> None:
    """End an actor's `head` with the adapter that the settings name, if its actions need one."""
    if (output := chosen(config, "adapter")) and space.continuous:
        logits = sum(space.categories.sizes) if space.categories else 0
        head.append(Adapter(logits, space.continuous.low.size, output == "tanh", to_tanh))

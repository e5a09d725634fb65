"""The recurrent part of a model."""

from collections.abc import Sequence

from mindspore import Tensor, nn, ops

from msrl_algos_common.layers import Layers

__all__ = ["Recurrent"]


class Recurrent(nn.Cell):
    """For each encoder, one hidden layer and a GRU of `width`. The memory is theirs side by side."""

    def __init__(self, prepare: nn.Cell, encoders: Sequence[nn.Cell], width: int, layers: Layers) -> None:
        super().__init__()
        self.prepare, self.width = prepare, width
        self.encoders = nn.CellList(list(encoders))
        self.hidden = nn.CellList([layers.activated(encoder.size, width) for encoder in encoders])
        self.grus = nn.CellList([nn.GRUCell(width, width) for _ in encoders])

    def construct(self, observation: tuple[Tensor, ...], memory: Tensor) -> Tensor:
        prepared, parts = self.prepare(observation), []
        for i in range(len(self.grus)):
            own = memory[:, i * self.width : (i + 1) * self.width]
            parts.append(self.grus[i](self.hidden[i](self.encoders[i](prepared)), own))
        return parts[0] if len(parts) == 1 else ops.concat(parts, 1)

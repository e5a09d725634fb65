"""The recurrent part of a model, and the Cells through which its other networks read it."""

import itertools
from collections.abc import Sequence
from typing import Any

from mindspore import Tensor, nn, ops

from msrl_algos_common.layers import Layers
from msrl_algos_common.memory.cells import build_memory
from msrl_state import walk


class Recurrent(nn.Cell):
    """For each encoder, one hidden layer and a recurrent Cell. The memory is their states side by side.

    Attributes:
        size: The width of the memory.
        origins: For each of its encoders, the position that it has in the model's own `Recurrent`.
    """

    def __init__(self, prepare: nn.Cell) -> None:
        super().__init__(auto_prefix=False)
        self.prepare = prepare
        self.encoders, self.hidden, self.grus = (nn.CellList([], auto_prefix=False) for _ in range(3))
        self.size, self.stride = 0, 0
        self.spans: tuple[tuple[int, int], ...] = ()
        self.origins: tuple[int, ...] = ()

    def add(self, encoder: nn.Cell, memory: Any, layers: Layers) -> "MemoryReader":
        """Give `encoder` a memory of the kind that the setting `memory` names, and return its reader."""
        cell, width, sizes = build_memory(memory)
        self.spans, self.stride = tuple(itertools.pairwise((0, *itertools.accumulate(sizes)))), sum(sizes)
        self._append(len(self.origins), encoder, layers.activated(encoder.size, width), cell)
        return MemoryReader(self.origins[-1], self.size - self.stride, sizes[0])

    def part(self, positions: Sequence[int]) -> "Recurrent":
        """Return the Cell that runs only these of its encoders, on the same weights."""
        part = Recurrent(self.prepare)
        part.spans, part.stride = self.spans, self.stride
        for i in positions:
            part._append(i, self.encoders[i], self.hidden[i], self.grus[i])
        return part

    def columns(self) -> list[int]:
        """Return where its memory lies in that of the whole model."""
        return [origin * self.stride + column for origin in self.origins for column in range(self.stride)]

    def construct(self, observation: tuple[Tensor, ...], memory: Tensor) -> Tensor:
        prepared = self.prepare(observation)
        parts = []  # type: list[Tensor]
        for i in range(len(self.grus)):
            state = [memory[:, i * self.stride + span[0] : i * self.stride + span[1]] for span in self.spans]
            features = self.hidden[i](self.encoders[i](prepared))
            if len(state) == 1:
                parts.append(self.grus[i](features, state[0]))
            else:
                parts = parts + list(self.grus[i](features, tuple(state)))
        return parts[0] if len(parts) == 1 else ops.concat(parts, 1)

    def _append(self, origin: int, encoder: nn.Cell, hidden: nn.Cell, cell: nn.Cell) -> None:
        self.encoders.append(encoder)
        self.hidden.append(hidden)
        self.grus.append(cell)  # checkpoints know every kind of Cell by this name
        self.size, self.origins = self.size + self.stride, (*self.origins, origin)


class MemoryReader(nn.Cell):
    """Stands in for an encoder that has a memory: it reads that one's features from the model's memory.

    While replay is learned from, the target networks' memories follow the model's own, in the same layout.
    """

    sees_action = False

    def __init__(self, position: int, start: int, size: int) -> None:
        super().__init__()
        self.position, self.start, self.size, self.of_target = position, start, size, False

    def construct(self, memory: Tensor) -> Tensor:
        start = self.start + memory.shape[1] // 2 if self.of_target else self.start
        return memory[:, start : start + self.size]


def memory_readers(network: nn.Cell) -> list[MemoryReader]:
    """Return the readers of memories inside `network`."""
    return [cell for cell in walk.cells(network).values() if isinstance(cell, MemoryReader)]

"""The six networks in MindSpore. Each can be given to an algorithm as `algorithm.network`."""

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from benchmarks.networks.cases import BLOCKS, CHANNELS, DROPOUT, EMBEDDING, EXPANSION, HEADS, LAYERS, MEMORY, WIDTH


class BatchNormMlp(nn.Cell):
    """Two hidden layers with batch normalisation, as in CrossQ."""

    def __init__(self, space: Any, width: int = WIDTH) -> None:
        super().__init__()
        blocks = [[nn.Dense(size, width), nn.BatchNorm1d(width), nn.ReLU()] for size in (space.shape[0], width)]
        self.layers = nn.SequentialCell(blocks[0] + blocks[1])

    def construct(self, x: Tensor) -> Tensor:
        return self.layers(x)


class DropoutMlp(nn.Cell):
    """Two hidden layers with dropout."""

    def __init__(self, space: Any, width: int = WIDTH) -> None:
        super().__init__()
        blocks = [[nn.Dense(size, width), nn.ReLU(), nn.Dropout(p=DROPOUT)] for size in (space.shape[0], width)]
        self.layers = nn.SequentialCell(blocks[0] + blocks[1])

    def construct(self, x: Tensor) -> Tensor:
        return self.layers(x)


class Residual(nn.Cell):
    """Adds to its input what its layers make of it."""

    def __init__(self, *layers: nn.Cell) -> None:
        super().__init__()
        self.layers = nn.SequentialCell(*layers)

    def construct(self, x: Tensor) -> Tensor:
        return x + self.layers(x)


class ResidualMlp(nn.Cell):
    """Residual blocks that start with layer normalisation, as in SimBa."""

    def __init__(self, space: Any, width: int = WIDTH) -> None:
        super().__init__()
        blocks = [
            Residual(nn.LayerNorm((width,)), nn.Dense(width, width), nn.ReLU(), nn.Dense(width, width))
            for _ in range(BLOCKS)
        ]
        self.layers = nn.SequentialCell(nn.Dense(space.shape[0], width), *blocks, nn.LayerNorm((width,)))

    def construct(self, x: Tensor) -> Tensor:
        return self.layers(x)


class Impala(nn.Cell):
    """The deep network of Espeholt et al. 2018, arXiv:1802.01561, figure 3."""

    def __init__(self, space: Any, width: int = WIDTH, channels: tuple[int, ...] = CHANNELS) -> None:
        super().__init__()
        layers: list[nn.Cell] = []
        for before, after in zip((space.shape[0], *channels), channels, strict=False):
            layers += [_convolution(before, after), nn.MaxPool2d(3, 2, pad_mode="same")]
            for _ in range(2):
                layers.append(Residual(nn.ReLU(), _convolution(after, after), nn.ReLU(), _convolution(after, after)))
        rows, columns = (-(-side // 2 ** len(channels)) for side in space.shape[1:])
        head = nn.ReLU(), nn.Flatten(), nn.Dense(channels[-1] * rows * columns, width), nn.ReLU()
        self.layers = nn.SequentialCell(*layers, *head)

    def construct(self, x: Tensor) -> Tensor:
        return self.layers(x)


def _convolution(before: int, after: int) -> nn.Cell:
    return nn.Conv2d(before, after, 3, has_bias=True)


class Lstm(nn.Cell):
    """The last output of an LSTM, over an observation that is a sequence."""

    def __init__(self, space: Any, width: int = MEMORY) -> None:
        super().__init__()
        self.lstm = nn.LSTM(space.shape[1], width, batch_first=True)

    def construct(self, x: Tensor) -> Tensor:
        return self.lstm(x)[0][:, -1]


class Transformer(nn.Cell):
    """The mean of a transformer's outputs, over an observation that is a sequence."""

    def __init__(self, space: Any, width: int = EMBEDDING) -> None:
        super().__init__()
        self.embedding = nn.Dense(space.shape[1], width)
        self.positions = ms.Parameter(np.zeros((space.shape[0], width), np.float32))
        layer = nn.TransformerEncoderLayer(width, HEADS, EXPANSION * width, dropout=0.0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, LAYERS)

    def construct(self, x: Tensor) -> Tensor:
        return ops.mean(self.encoder(self.embedding(x) + self.positions), 1)


NETWORKS: dict[str, tuple[Any, int]] = {
    "batch-norm": (BatchNormMlp, WIDTH),
    "dropout": (DropoutMlp, WIDTH),
    "residual": (ResidualMlp, WIDTH),
    "impala": (Impala, WIDTH),
    "lstm": (Lstm, MEMORY),
    "transformer": (Transformer, EMBEDDING),
}
"""Each case's class, and the number of features that it gives."""

"""A network as a user would write it. It is apart from the tasks, whose workers must not import MindSpore."""

from typing import Any

from mindspore import Tensor, nn


class Residual(nn.Cell):
    """An encoder of `blocks` residual blocks."""

    def __init__(self, space: Any, blocks: int) -> None:
        super().__init__()
        self.first = nn.Dense(space.shape[0], 32)
        layers = [nn.SequentialCell(nn.LayerNorm((32,)), nn.Dense(32, 32), nn.ReLU()) for _ in range(blocks)]
        self.blocks = nn.CellList(layers)

    def construct(self, observation: Tensor) -> Tensor:
        features = self.first(observation)
        for block in self.blocks:
            features = features + block(features)
        return features

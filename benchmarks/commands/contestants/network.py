"""A user's own network, for timing start-up."""

from typing import Any

from mindspore import Tensor, nn, ops


class Residual(nn.Cell):
    def __init__(self, space: Any) -> None:
        super().__init__()
        self.first, self.second, self.norm = nn.Dense(space.shape[0], 64), nn.Dense(64, 64), nn.LayerNorm((64,))

    def construct(self, observation: Tensor) -> Tensor:
        features = self.first(observation)
        return features + ops.relu(self.second(self.norm(features)))

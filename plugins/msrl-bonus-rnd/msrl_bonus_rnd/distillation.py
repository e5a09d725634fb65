"""Random network distillation: Burda et al. 2019, arXiv:1810.12894."""

from typing import Any

from mindspore import Tensor, nn, ops

from msrl_algos_common.bonuses.base import Bonus
from msrl_algos_common.updates import frozen_copy
from msrl_core import InputError

Leaves = tuple[Tensor, ...]


class RandomNetworkDistillation(Bonus):
    """The error of a network that learns to imitate a fixed random one. It is large for unfamiliar observations."""

    def __init__(self, model: Any, width: int = 64) -> None:
        super().__init__(model)
        if type(width) is not int or width < 1:
            raise InputError(f"algorithm.bonus.width is {width!r}, but it must be a whole number from 1 up.")

        def network(depth: int) -> nn.Cell:
            encoder = model.plain_encoder()
            return nn.SequentialCell(encoder, model.layers.mlp(encoder.size, [width] * depth, width))

        self.target, self.predictor = frozen_copy(network(2)), network(2)

    def construct(self, observation: Leaves, choice: Tensor, next_observation: Leaves) -> Tensor:
        return ops.square(self.predictor(next_observation) - self.target(next_observation)).mean(1)

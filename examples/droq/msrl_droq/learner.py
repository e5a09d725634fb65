"""DroQ's critics, which have dropout, and its learner, which reorders SAC's updates."""

import itertools
from typing import Any

from mindspore import Tensor, nn, ops

from msrl_algos_ac.off_policy.soft import SoftLearner, SoftModel


class AlwaysDropout(nn.Cell):
    """Dropout that, unlike `nn.Dropout`, stays on in target networks and in the actor's update, as in the paper."""

    def __init__(self, chance: float) -> None:
        super().__init__()
        self.chance = chance

    def construct(self, x: Tensor) -> Tensor:
        return ops.dropout(x, self.chance, training=True)


class DroQModel(SoftModel):
    def critic_head(self, inputs: int, config: Any) -> nn.Cell:
        layers, sizes, stack = self.layers, [inputs, *config.hidden], []
        for size, width in itertools.pairwise(sizes):
            stack += [layers.dense(size, width), AlwaysDropout(config.dropout), layers.norm(width), layers.activation()]
        return nn.SequentialCell([*stack, layers.dense(sizes[-1], 1)])


class DroQLearner(SoftLearner):
    def update(self) -> None:
        self.noise.draw()
        self.update_critics()
        self.move_targets()
        if self.progress.updates % self.config.gradient_steps == 0:
            self.update_actor()

"""The environment and the network of a user's own that stored samples name."""

import numpy as np
from mindspore import nn, ops

from msrl_core.environment import DictSpace, Space
from msrl_core.testing.tasks import Match


class Pictured(Match):
    observation_space = DictSpace(
        {
            "image": Space((5, 5, 3), np.uint8, 0, 255, discrete=False),
            "grid": Space((5, 5, 6), np.int32, 0, 9, discrete=False),
            "time": Space(1, np.float32, 0, 4),
        }
    )

    def show(self, cue):
        seen = self.observation_space.zeros()
        seen["image"][cue], seen["grid"][:, cue], seen["time"][0] = 200, 1 + cue, self.time
        return seen


class Features(nn.Cell):
    def __init__(self, space):
        super().__init__()
        self.layer, self.norm = nn.Dense(space.shape[0], 6), nn.BatchNorm1d(6)

    def construct(self, x):
        return ops.relu(self.norm(self.layer(x)))

"""The uniform replay buffer."""

from collections.abc import Sequence
from typing import Any

from msrl_core.arrays import Array
from msrl_core.core import Buffer
from msrl_core.kernels import below, bind, kernel


class UniformReplayBuffer(Buffer):
    """A replay buffer that samples uniformly, with replacement."""

    def __init__(
        self, batch_size: int, capacity: int, shapes: Sequence[Any], types: Sequence[Any], *, seed: int | None = None
    ) -> None:
        super().__init__(batch_size, capacity, shapes, types, seed=seed)
        self.draw = bind(_draw, self.indices, self.cursor, self.random)


ReplayBuffer = UniformReplayBuffer


@kernel
def _draw(indices: Array, cursor: Array, random: Array) -> None:
    for row in range(len(indices)):
        indices[row] = below(random, 0, cursor[1])

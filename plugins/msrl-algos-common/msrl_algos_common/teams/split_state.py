"""A large team's global state, stored and encoded once for each step rather than once for each agent.

A state grows with the team, up to the square of its size, so a copy in every row would grow as the cube. Instead each
agent's row holds a slice of it, and batches keep the rows of one step together.
"""

from mindspore import Tensor, nn, ops

from msrl_algos_common.layers import Layers

_FEATURES = 128


class PreprocessSlices(nn.Cell):
    """Applies `whole` to the joined slices, since each position has its own units, and slices the result again."""

    def __init__(self, whole: nn.Cell, agents: int) -> None:
        super().__init__()
        self.whole, self.agents = whole, agents

    def construct(self, slices: Tensor) -> Tensor:
        return self.whole(_joined(slices, self.agents)).reshape(-1, slices.shape[1])[: slices.shape[0]]


class SplitStateEncoder(nn.Cell):
    """Gives the features of `own`, beside those of one hidden layer over the state, which is the last leaf."""

    def __init__(self, own: nn.Cell, state_size: int, agents: int, layers: Layers) -> None:
        super().__init__()
        self.own, self.state = own, layers.activated(state_size, _FEATURES)
        self.agents, self.size, self.sees_action = agents, own.size + _FEATURES, False

    def construct(self, leaves: tuple[Tensor, ...]) -> Tensor:
        shared = self.state(_joined(leaves[-1], self.agents)).reshape(-1, 1, _FEATURES)
        each = ops.broadcast_to(shared, (shared.shape[0], self.agents, _FEATURES)).reshape(-1, _FEATURES)
        return ops.concat((self.own(leaves), each[: leaves[-1].shape[0]]), 1)


def _joined(slices: Tensor, agents: int) -> Tensor:
    """Return `[steps, state]`. Rows that are no whole steps, as in distilling a policy, are padded."""
    rows, size = slices.shape
    if rows % agents:
        slices = ops.concat((slices, ops.zeros((agents - rows % agents, size), slices.dtype)), 0)
    return slices.reshape(-1, agents * size)

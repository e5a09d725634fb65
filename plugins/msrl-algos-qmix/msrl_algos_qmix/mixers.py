"""Mixers are built as `cls(agents, state_size)`, and map `(values [B, agents], state [B, state_size])` to `[B, 1]`.

One that returns `[B, agents]` keeps the agents apart, and each then learns from its own reward.
"""

from mindspore import Tensor, nn, ops


class MonotonicMixer(nn.Cell):
    """Two layers whose weights come from the state and are never negative, so each agent's best is the team's."""

    def __init__(self, agents: int, state_size: int, width: int = 32, hyper_width: int = 64) -> None:
        super().__init__()

        def hypernetwork(hidden: int, outputs: int) -> nn.Cell:
            return nn.SequentialCell([nn.Dense(state_size, hidden), nn.ReLU(), nn.Dense(hidden, outputs)])

        self.first, self.first_bias = hypernetwork(hyper_width, agents * width), nn.Dense(state_size, width)
        self.second, self.second_bias = hypernetwork(hyper_width, width), hypernetwork(width, 1)

    def construct(self, values: Tensor, state: Tensor) -> Tensor:
        rows, agents = values.shape
        weights = ops.abs(self.first(state)).reshape(rows, agents, -1)
        hidden = ops.elu((values.reshape(rows, agents, 1) * weights).sum(1) + self.first_bias(state))
        return (hidden * ops.abs(self.second(state))).sum(1, keepdims=True) + self.second_bias(state)


class NoMixer(nn.Cell):
    """Returns the values as they are."""

    def __init__(self, agents: int, state_size: int) -> None:
        super().__init__()

    def construct(self, values: Tensor, state: Tensor) -> Tensor:
        return values


class SumMixer(NoMixer):
    """Adds the values up."""

    def construct(self, values: Tensor, state: Tensor) -> Tensor:
        return values.sum(1, keepdims=True)

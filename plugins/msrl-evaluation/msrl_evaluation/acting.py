"""Gives a user's policy the form that `TrainedAgent.policy` promises."""

from typing import Any

from mindspore import Tensor, nn


class Acting(nn.Cell):
    """Calls `policy` with the leaves of the observation, and then the mask if there is one, in inference mode."""

    def __init__(self, policy: Any, action_shape: tuple[int, ...]) -> None:
        super().__init__(auto_prefix=False)
        self.owner = getattr(policy, "__self__", policy)  # the policy may be a method of a Cell
        self.policy, self.shape = policy, (-1, *action_shape)

    def construct(self, observation: tuple[Tensor, ...], mask: Any, memory: None) -> tuple[Tensor, ...]:
        result = self.policy(*observation) if mask is None else self.policy(*observation, mask)
        action = result[0] if isinstance(result, tuple) else result
        return (action.reshape(self.shape),)

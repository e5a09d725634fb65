"""Gives a user's policy the form that `TrainedAgent.policy` promises."""

from typing import Any

from mindspore import Tensor, nn

from msrl_core.engine.parameters import owner


class Inference(nn.Cell):
    """Calls `policy`. Engines run it in inference mode, whatever `set_train` its owner has been given."""

    def __init__(self, policy: Any) -> None:
        super().__init__(auto_prefix=False)
        self.owner, self.policy = owner(policy), policy  # the policy may be a method of it

    def construct(self, *inputs: Tensor) -> Any:
        return self.policy(*inputs)


class Acting(nn.Cell):
    """Calls `policy` with the leaves of the observation, and then the mask if there is one."""

    def __init__(self, policy: Any, action_shape: tuple[int, ...]) -> None:
        super().__init__(auto_prefix=False)
        self.owner = owner(policy)  # the policy may be a method of it
        self.policy, self.shape = policy, (-1, *action_shape)

    def construct(self, observation: tuple[Tensor, ...], mask: Any, memory: None) -> tuple[Tensor, ...]:
        result = self.policy(*observation) if mask is None else self.policy(*observation, mask)
        action = result[0] if isinstance(result, tuple) else result
        return (action.reshape(self.shape),)

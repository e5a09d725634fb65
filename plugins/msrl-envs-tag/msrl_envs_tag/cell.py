"""Tag as an operator inside a MindSpore graph."""

from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import nn, ops

from msrl_envs_tag.environment import Tag
from msrl_envs_tag.native import MsEnvironment


class TagOperator(nn.Cell):
    """Steps `env` from a graph: `observation, reward, done = operator(action)`, and `observation = operator.reset()`.

    The calls run in the order written, even where their results are unused or their inputs equal. They have no
    gradient. MindSpore may run them later, so read a result before using `env` directly again.
    """

    def __init__(self, env: Tag | MsEnvironment) -> None:
        super().__init__()
        tag = env.tag if isinstance(env, MsEnvironment) else env
        shapes = tuple(array.shape for array in tag.result)
        self._step = _operator(lambda action: tuple(tag.step(action)), shapes, (ms.float32, ms.float32, ms.bool_))
        self._reset = _operator(lambda: tag.reset(), shapes[0], ms.float32)

    def construct(self, action: ms.Tensor) -> tuple[ms.Tensor, ms.Tensor, ms.Tensor]:
        """Take the integer actions `[games, agents]`."""
        return self._step(action)

    def reset(self) -> ms.Tensor:
        """Restart every game."""
        return self._reset()


def _operator(function: Callable[..., Any], shape: Any, dtype: Any) -> Any:
    operator = ops.Custom(function, lambda *_: shape, lambda *_: dtype, "pyfunc")
    # Without this mark the compiler drops a call whose result is unused, and merges calls with equal inputs.
    operator.add_prim_attr("side_effect_io", True)
    return operator

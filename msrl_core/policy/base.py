"""What a policy is, and how one takes its randomness."""

from collections.abc import Mapping
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn

from msrl_core.engine.seeding import next_seed
from msrl_core.state import Stateful, cell_parts


class Policy(nn.Cell):
    """The base class of policies: a Cell that maps an observation to an action or an action distribution."""

    def construct(self, *inputs: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define `construct`.")


class StochasticPolicy(Policy, Stateful):
    """A policy whose `construct` is pure: its last argument is noise, which comes from the policy's own generator.

    A subclass draws missing noise in `__call__`, which compilers bypass, so no draw is ever frozen into a graph.
    Checks inside `construct` raise a plain ValueError: MindSpore compiles only the built-in exceptions.
    """

    def __init__(self, seed: int | None) -> None:
        super().__init__()
        if seed is None and ms.get_seed() is not None:
            seed = next_seed()
        self.generator = np.random.default_rng(seed)

    def state_parts(self) -> Mapping[str, Any]:
        return {**cell_parts(self), "generator": self.generator}

    def _require(self, noise: Tensor | None) -> Tensor:
        if noise is None:
            raise ValueError(
                "A compiled policy cannot draw random numbers. Pass `policy.noise(batch)` as its last argument."
            )
        return noise

"""The settings and recipe of PQN."""

from collections.abc import Mapping
from typing import Any, ClassVar

import attrs

from msrl_algos_common.config import RolloutConfig, default, without
from msrl_algos_common.joint import JointActions
from msrl_algos_common.recipe import RolloutAlgorithm, tuning_files
from msrl_algos_dqn.algorithm import DQNConfig
from msrl_core import Linear, Schedule, setting
from msrl_core.environment import Spaces

__all__ = ["PQN", "PQNConfig"]


@attrs.frozen(kw_only=True, field_transformer=without("bonus"))  # its loss reads no advantages to add one to
class PQNConfig(RolloutConfig):
    """The settings of `pqn`, which `msrl describe pqn` lists."""

    learning_rate: Schedule = default(RolloutConfig, "learning_rate", Linear(start=1e-3))
    hidden: tuple[int, ...] = default(RolloutConfig, "hidden", (128, 128))
    activation: Any = default(RolloutConfig, "activation", "relu")
    layer_norm: bool = default(RolloutConfig, "layer_norm", True)
    rollout: int = default(RolloutConfig, "rollout", 32)
    epochs: int = default(RolloutConfig, "epochs", 4)
    gae_lambda: float = setting(
        0.65,
        "The lambda of Q(lambda) targets: 0 gives one-step targets, and 1 Monte Carlo returns.",
        at_least=0,
        at_most=1,
    )
    epsilon: Schedule = default(DQNConfig, "epsilon", Linear(start=1.0, end=0.05, fraction=0.2))
    dueling: bool = default(DQNConfig, "dueling", False)


class PQN(RolloutAlgorithm):
    """Parallelised Q-network: Gallici et al. 2025, arXiv:2407.04811."""

    Config = PQNConfig
    defaults: ClassVar[Mapping[str, Any]] = {"env": {"number": 16}, "steps": 1_000_000}
    presets, search_space = tuning_files(__name__, "pqn")
    model = "msrl_algos_dqn.model:OnlineModel"
    learner = "msrl_algos_dqn.pqn.learner:PQNLearner"

    def check(self, spaces: Spaces) -> None:
        super().check(spaces)
        JointActions(spaces.action)

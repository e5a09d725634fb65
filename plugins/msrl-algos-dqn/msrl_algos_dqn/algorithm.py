"""The settings and recipe of DQN."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from msrl_algos_common.config import ReplayConfig, default
from msrl_algos_common.joint import JointActions
from msrl_algos_common.recipe import ReplayAlgorithm
from msrl_core import Linear, Schedule, setting
from msrl_core.environment import Spaces

__all__ = ["DQN", "DQNConfig"]


@attrs.frozen(kw_only=True)
class DQNConfig(ReplayConfig):
    learning_rate: Schedule = default(ReplayConfig, "learning_rate", 5e-4)
    hidden: tuple[int, ...] = default(ReplayConfig, "hidden", (128, 128))
    batch_size: int = default(ReplayConfig, "batch_size", 64)
    train_every: int = default(ReplayConfig, "train_every", 2)
    tau: float = default(ReplayConfig, "tau", 1.0)
    target_every: int = setting(250, "Environment steps between moves of the target network.", at_least=1)
    epsilon: Schedule = setting(
        Linear(start=1.0, end=0.05, fraction=0.15), "The chance of a random action.", at_least=0, at_most=1
    )
    double: bool = setting(True, "Pick the next action with the trained network, which curbs overestimates.")
    dueling: bool = setting(False, "Learn a state's value apart from each action's advantage.")
    huber: bool = setting(False, "Count errors beyond 1 linearly. It is steadier, but undervalues rare large rewards.")


class DQN(ReplayAlgorithm):
    """Deep Q-learning: Mnih et al. 2015, doi:10.1038/nature14236."""

    Config = DQNConfig
    presets = Path(__file__).with_name("presets.toml")
    search_space = Path(__file__).with_name("search_space.toml")
    model = "msrl_algos_dqn.model:QModel"
    learner = "msrl_algos_dqn.learner:DQNLearner"

    @classmethod
    def upgrade(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        return {"huber": True, **super().upgrade(stored)}

    def check(self, spaces: "Spaces") -> None:
        super().check(spaces)
        JointActions(spaces.action)

"""The settings and recipes of Q-learning and Sarsa: sections 6.5 and 6.4 of Sutton and Barto, 2018."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import attrs
import numpy as np

from msrl_algos_common.config import final_exploration
from msrl_algos_common.joint import JointActions
from msrl_core import Algorithm, InputError, Linear, Schedule, setting
from msrl_core.environment import Spaces

MOST_VALUES = 100_000_000


@attrs.frozen(kw_only=True)
class TabularConfig:
    gamma: float = setting(0.99, "The discount factor.", at_least=0, at_most=1)
    learning_rate: Schedule = setting(
        Linear(start=0.1, end=0.0),
        "The step size of each Q-value update, as a number or a schedule.",
        at_least=0,
        at_most=1,
    )
    epsilon: Schedule = setting(
        0.1, "The probability of a random action, as a number or a schedule.", at_least=0, at_most=1
    )
    initial_value: float | None = setting(
        None,
        "The initial Q-value. An optimistic one makes the agent try every action. By default it is chosen from the "
        "rewards.",
    )


class QLearning(Algorithm):
    """Bootstraps from the best next action."""

    Config = TabularConfig
    presets = Path(__file__).with_name("presets.toml")
    search_space = Path(__file__).with_name("search_space.toml")
    neural = False
    on_policy: ClassVar[bool] = False

    def start_from(self, source: Mapping[str, Any] | None) -> None:
        """Read the table as the source did, and go on from its policy rather than from random play."""
        if source is not None:
            changes = {"initial_value": source.get("initial_value"), **final_exploration(self.config)}
            self.change_defaults(changes)

    def check(self, spaces: "Spaces") -> None:
        table_shape(spaces)

    def expand(self, spaces: "Spaces", copies: int) -> dict[str, Any]:
        params = {"config": self.config, "on_policy": self.on_policy}
        return {
            "policy_and_network": {"type": "msrl_algos_tabular.table:Table", "params": params},
            "actor": {"type": "msrl_algos_tabular.roles:TableActor", "params": params},
            "learner": {"type": "msrl_algos_tabular.roles:TableLearner", "params": params},
            "trainer": {"type": "msrl_algos_tabular.training:TableTrainer"},
        }


class Sarsa(QLearning):
    """Bootstraps from the action that it takes next."""

    on_policy = True


def table_shape(spaces: Spaces) -> tuple[int, int]:
    """Return the number of states and of actions, or say why these spaces have no table."""
    leaves = spaces.observation.leaf_spaces
    if not all(leaf.is_discrete and leaf.np_dtype == np.int32 and not leaf.batch_shape for leaf in leaves):
        raise InputError(
            "A tabular algorithm needs one agent's discrete int32 observations, but the environment gives "
            f"{spaces.observation}. Use dqn or ppo."
        )
    states, actions = math.prod(leaf.num_values for leaf in leaves), JointActions(spaces.action).count
    if states * actions > MOST_VALUES:
        raise InputError(f"The observations and actions need over {MOST_VALUES:,} values in a table. Use dqn or ppo.")
    return states, actions

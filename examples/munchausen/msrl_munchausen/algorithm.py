"""The settings and Algorithm class of Munchausen DQN: Vieillard, Pietquin and Geist 2020, arXiv:2007.14430."""

import attrs

from msrl_algos_common.config import default
from msrl_algos_dqn.algorithm import DQN, DQNConfig
from msrl_core import InputError, setting
from msrl_core.environment import Spaces


@attrs.frozen(kw_only=True)
class MunchausenConfig(DQNConfig):
    temperature: float = setting(
        0.03, "The temperature of the policy softmax(Q / temperature). Higher is more random.", above=0
    )
    alpha: float = setting(0.9, "The weight of the log-policy bonus; 0 gives soft DQN.", at_least=0, at_most=1)
    floor: float = setting(
        -1.0, "The lower clip on temperature times the log-probability (l0 in the paper).", at_most=0
    )
    double: bool = default(DQNConfig, "double", False)


class Munchausen(DQN):
    """DQN's network, exploration, replay and presets, with another learner."""

    config: MunchausenConfig
    Config = MunchausenConfig
    learner = "msrl_munchausen.learner:MunchausenLearner"

    def check(self, spaces: Spaces) -> None:
        super().check(spaces)
        if spaces.mask is not None:
            raise InputError("m-dqn takes no action masks, as its bonus would count illegal actions. Use dqn.")
        if self.config.distribution or self.config.noisy:
            raise InputError("m-dqn has a loss for plain Q-values only. Unset distribution and noisy, or use dqn.")

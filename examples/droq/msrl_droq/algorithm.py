"""DroQ's settings and its Algorithm class."""

import attrs

from msrl_algos_ac.off_policy.algorithms import SAC, SACConfig
from msrl_algos_common.config import default
from msrl_core import setting


@attrs.frozen(kw_only=True)
class DroQConfig(SACConfig):
    gradient_steps: int = default(SACConfig, "gradient_steps", 20)
    dropout: float = setting(0.01, "The dropout probability in the critics' hidden layers.", at_least=0, below=1)


class DroQ(SAC):
    Config = DroQConfig
    model = "msrl_droq.learner:DroQModel"
    learner = "msrl_droq.learner:DroQLearner"

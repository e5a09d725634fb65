"""The settings and the recipe of IMPALA."""

from collections.abc import Mapping
from typing import Any, ClassVar

import attrs

from msrl_algos_ac.on_policy.algorithms import PolicyGradientAlgorithm, PolicyGradientSettings
from msrl_algos_common.config import NeuralConfig, OnPolicyConfig, RolloutConfig, default, memory_setting
from msrl_algos_common.recipe import tuning_files
from msrl_core import Linear, Schedule, setting
from msrl_core.environment import Spaces

__all__ = ["IMPALA", "IMPALAConfig"]


@attrs.frozen(kw_only=True)
class IMPALAConfig(PolicyGradientSettings, OnPolicyConfig):
    """The settings of `impala`, which `msrl describe impala` lists."""

    learning_rate: Schedule = default(NeuralConfig, "learning_rate", Linear(start=1e-3, end=0.0))
    rollout: int = default(OnPolicyConfig, "rollout", 20)
    gae_lambda: float = default(RolloutConfig, "gae_lambda", 1.0)
    entropy_weight: float = default(PolicyGradientSettings, "entropy_weight", 0.01)
    memory: int | Any = memory_setting(0)
    rho_clip: float = setting(
        1.0,
        "V-trace's rho-bar, the upper clip on each step's importance ratio. Higher values give less bias and more "
        "variance.",
        above=0,
    )
    trace_clip: float = setting(
        1.0,
        "V-trace's c-bar, the upper clip on the importance ratios that carry later TD errors back to earlier steps.",
        above=0,
    )


class IMPALA(PolicyGradientAlgorithm):
    """IMPALA, an actor-critic with V-trace corrections: Espeholt et al. 2018, arXiv:1802.01561."""

    Config = IMPALAConfig
    defaults: ClassVar[Mapping[str, Any]] = {"env": {"number": 8}, "steps": 1_000_000}
    presets, search_space = tuning_files(__name__, "impala")
    learner = "msrl_algos_ac.impala.learner:IMPALALearner"

    def expand(self, spaces: Spaces, copies: int) -> dict[str, Any]:
        sections = super().expand(spaces, copies)
        sections["actor"]["params"]["records_log_probs"] = True
        return sections

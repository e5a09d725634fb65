"""The settings and recipes of the off-policy algorithms."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import attrs

from msrl_algos_ac import tuning_files
from msrl_algos_ac.fine_tuning.recipe import FineTuning, FineTuningSettings
from msrl_algos_ac.sde.settings import SDESettings
from msrl_algos_ac.settings import CriticSettings
from msrl_algos_common.components import component_setting
from msrl_algos_common.config import ReplayConfig, default, without
from msrl_algos_common.recipe import ReplayAlgorithm
from msrl_core import InputError, Schedule, SettingError, setting
from msrl_core.environment import Spaces

__all__ = ["SAC", "TD3", "TQC", "CrossQ", "CrossQConfig", "SACConfig", "TD3Config", "TQCConfig"]


@attrs.frozen(kw_only=True)
class ContinuousConfig(CriticSettings, ReplayConfig):
    hidden: tuple[int, ...] = default(ReplayConfig, "hidden", (256, 256))
    critic_hidden: tuple[int, ...] | None = component_setting(
        None, "Other widths for the critics' hidden layers than the actor's.", at_least=1
    )
    buffer_size: int = default(ReplayConfig, "buffer_size", 1_000_000)
    loss: Any = component_setting(None, "Your own subclass of the critics' loss.")
    actor_loss: Any = component_setting(None, "Your own subclass of the actor's loss.")


@attrs.frozen(kw_only=True)
class DDPGConfig(ContinuousConfig):
    learning_rate: Schedule = default(ReplayConfig, "learning_rate", 1e-3)
    noise: Literal["gaussian", "ornstein-uhlenbeck"] = setting(
        "gaussian", "Exploration noise. Ornstein-Uhlenbeck noise drifts, which helps where momentum must build up."
    )
    noise_scale: Schedule = setting(0.1, "The noise's sigma, with actions on a scale from -1 to 1.", at_least=0)


@attrs.frozen(kw_only=True)
class TD3Config(DDPGConfig):
    policy_delay: int = setting(2, "Critic updates for each update of the actor and the targets.", at_least=1)
    target_noise: float = setting(0.2, "The deviation of the noise that smooths the target's action.", at_least=0)
    target_noise_clip: float = setting(0.5, "The most that this noise may move an action.", at_least=0)


@attrs.frozen(kw_only=True)
class SACConfig(FineTuningSettings, SDESettings, ContinuousConfig):
    policy_delay: int = default(TD3Config, "policy_delay", 1)
    temperature: float = setting(0.2, "The weight of entropy beside a normalised reward, or its first value.", above=0)
    learn_temperature: bool = setting(True, "Adjust the temperature to hold the entropy at its target.")
    target_entropy: float | None = setting(
        None, "By default, -1 for each continuous feature, plus 0.3 of the most that the legal discrete actions allow."
    )
    log_std: float | None = setting(
        None, "With sde, the first log sigma. By default it suits the width.", at_least=-20, at_most=5, needs="sde"
    )
    anchor: float = component_setting(
        0.0,
        "The first weight of a pull towards the policy that the run began with. A start from data sets it.",
        at_least=0,
    )
    anchor_half_life: int = component_setting(10_000, "The steps in which that pull falls by half.", at_least=1)


@attrs.frozen(kw_only=True)
class TQCConfig(SACConfig):
    critics: int = setting(2, "How many critics there are.", at_least=1, at_most=16)
    quantiles: int = setting(25, "The quantiles of the return that each critic estimates.", at_least=1, at_most=256)
    dropped_quantiles: int = setting(
        2, "For each critic, how many of the highest quantiles a target drops. More is more pessimistic.", at_least=0
    )

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.dropped_quantiles >= self.quantiles:
            raise SettingError(
                "dropped_quantiles", f"is {self.dropped_quantiles}, but must be less than quantiles ({self.quantiles})."
            )


@attrs.frozen(kw_only=True, field_transformer=without("tau"))
class CrossQConfig(SACConfig):
    learning_rate: Schedule = default(SACConfig, "learning_rate", 1e-3)
    optimizer: Any = default(SACConfig, "optimizer", {"type": "adam", "beta1": 0.5})
    batch_size: int = setting(256, "Transitions in each update. Their statistics normalise the layers.", at_least=2)
    policy_delay: int = setting(3, "Critic updates for each update of the actor.", at_least=1)
    renorm_actor: bool = setting(True, "Normalise the actor's layers too. A start from data turns it off.")
    renorm_momentum: float = setting(0.99, "The share of the running statistics that a batch leaves.", above=0, below=1)
    renorm_warm_up: int = setting(
        100_000, "A network's first updates, which use plain batch normalisation.", at_least=0, at_most=10_000_000
    )


class ContinuousAlgorithm(ReplayAlgorithm):
    """An actor whose output is scaled to the action's bounds, and critics of state and action."""

    config: ContinuousConfig
    defaults: ClassVar[Mapping[str, Any]] = {"steps": 50_000}
    takes_categories: ClassVar[bool] = False

    def check(self, spaces: "Spaces") -> None:
        super().check(spaces)
        self.config.check_sharing()
        if spaces.action.categories and not self.takes_categories:
            raise InputError(
                f"ddpg and td3 need continuous actions, but the environment takes {spaces.action}. Use ppo or sac."
            )
        if not spaces.action.is_bounded:
            raise InputError(
                f"This algorithm scales actions to their bounds, but those of {spaces.action} are not finite. "
                "Give the action space finite bounds, or use ppo."
            )


class DDPG(ContinuousAlgorithm):
    """Deep deterministic policy gradient: Lillicrap et al. 2016, arXiv:1509.02971."""

    Config: ClassVar[type] = DDPGConfig
    presets, search_space = tuning_files("ddpg")
    model = "msrl_algos_ac.off_policy.deterministic:DeterministicModel"
    learner = "msrl_algos_ac.off_policy.deterministic:DeterministicLearner"


class TD3(DDPG):
    """Twin delayed DDPG: Fujimoto et al. 2018, arXiv:1802.09477."""

    Config = TD3Config
    presets, search_space = tuning_files("td3")


class SAC(FineTuning, ContinuousAlgorithm):
    """Soft actor-critic with a learned temperature: Haarnoja et al. 2018, arXiv:1812.05905."""

    Config = SACConfig
    takes_categories = True
    presets, search_space = tuning_files("sac")
    model = "msrl_algos_ac.off_policy.soft:SoftModel"
    learner = "msrl_algos_ac.off_policy.soft:SoftLearner"
    gentle_start: ClassVar[Mapping[str, Any]] = {"critic_warm_up": 5000, "anchor": 10.0, "temperature": 0.01}
    squashes = True

    def check(self, spaces: "Spaces") -> None:
        super().check(spaces)
        if isinstance(self.config, SDESettings):
            self.config.check_sde(spaces.action)


class TQC(SAC):
    """Truncated quantile critics: Kuznetsov et al. 2020, arXiv:2005.04269."""

    Config = TQCConfig
    presets, search_space = tuning_files("tqc")
    model = "msrl_algos_ac.off_policy.truncated:TruncatedModel"
    learner = "msrl_algos_ac.off_policy.truncated:TruncatedLearner"


class CrossQ(SAC):
    """SAC with batch renormalisation and no target networks: Bhatt et al. 2024, arXiv:1902.05605."""

    Config = CrossQConfig
    presets, search_space = tuning_files("crossq")
    model = "msrl_algos_ac.off_policy.cross:CrossModel"
    learner = "msrl_algos_ac.off_policy.cross:CrossLearner"
    gentle_start: ClassVar[Mapping[str, Any]] = {**SAC.gentle_start, "renorm_actor": False}

"""The settings and recipes of the off-policy algorithms."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import attrs

from msrl_algos_ac.fine_tuning.recipe import FineTuning, FineTuningSettings
from msrl_algos_ac.sde.settings import SDESettings
from msrl_algos_ac.settings import CriticSettings
from msrl_algos_common.components import component_setting
from msrl_algos_common.config import ReplayConfig, default, without
from msrl_algos_common.recipe import ReplayAlgorithm, tuning_files
from msrl_core import InputError, Schedule, SettingError, setting
from msrl_core.environment import Spaces

__all__ = ["SAC", "TD3", "TQC", "CrossQ", "CrossQConfig", "SACConfig", "TD3Config", "TQCConfig"]


@attrs.frozen(kw_only=True)
class ContinuousConfig(CriticSettings, ReplayConfig):
    hidden: tuple[int, ...] = default(ReplayConfig, "hidden", (256, 256))
    critic_hidden: tuple[int, ...] | None = component_setting(
        None, "The widths of the critics' hidden layers. By default they are those of `hidden`.", at_least=1
    )
    buffer_size: int = default(ReplayConfig, "buffer_size", 1_000_000)
    loss: Any = component_setting(None, "Your own subclass of the critics' loss, to use in its place.")
    actor_loss: Any = component_setting(None, "Your own subclass of the actor's loss, to use in its place.")


@attrs.frozen(kw_only=True)
class DDPGConfig(ContinuousConfig):
    learning_rate: Schedule = default(ReplayConfig, "learning_rate", 1e-3)
    noise: Literal["gaussian", "ornstein-uhlenbeck"] = setting(
        "gaussian",
        "The type of exploration noise (SB3: action_noise). Ornstein-Uhlenbeck noise is correlated in time, which "
        "helps where momentum must build up.",
    )
    noise_scale: Schedule = setting(
        0.1,
        "The standard deviation of the exploration noise, with actions scaled to [-1, 1]. Usually 0.1 to 0.5.",
        at_least=0,
    )


@attrs.frozen(kw_only=True)
class TD3Config(DDPGConfig):
    """The settings of `td3`, which `msrl describe td3` lists."""

    policy_delay: int = setting(
        2, "The number of critic updates for each update of the actor and the target networks.", at_least=1
    )
    target_noise: float = setting(
        0.2, "The standard deviation of the noise for target policy smoothing (SB3: target_policy_noise).", at_least=0
    )
    target_noise_clip: float = setting(
        0.5, "The target policy smoothing noise is clipped to plus or minus this value.", at_least=0
    )


@attrs.frozen(kw_only=True)
class SACConfig(FineTuningSettings, SDESettings, ContinuousConfig):
    """The settings of `sac`, which `msrl describe sac` lists."""

    policy_delay: int = default(TD3Config, "policy_delay", 1)
    temperature: float = setting(
        0.2,
        "The entropy coefficient, relative to the normalised reward (SB3: ent_coef). With learn_temperature, this is "
        "its initial value.",
        above=0,
    )
    learn_temperature: bool = setting(
        True, 'Tune the temperature automatically to keep the entropy at target_entropy (SB3: ent_coef="auto").'
    )
    target_entropy: float | None = setting(
        None,
        "The entropy that the temperature is tuned to reach. By default, -1 for each continuous action dimension, "
        "plus 0.3 times the maximum entropy of the legal discrete actions.",
    )
    log_std: float | None = setting(
        None,
        "With sde, the initial log standard deviation of the noise weights (SB3: log_std_init). By default it is "
        "chosen from the width of the last hidden layer.",
        at_least=-20,
        at_most=5,
        needs="sde",
    )
    anchor: float = component_setting(
        0.0,
        "The initial weight of a penalty that keeps the policy near the one that the run started from. Fine-tuning an "
        "offline run sets it.",
        at_least=0,
    )
    anchor_half_life: int = component_setting(
        10_000, "The number of steps in which the weight of the anchor penalty halves.", at_least=1
    )


@attrs.frozen(kw_only=True)
class TQCConfig(SACConfig):
    """The settings of `tqc`, which `msrl describe tqc` lists."""

    critics: int = setting(2, "The number of critics (SB3: n_critics).", at_least=1, at_most=16)
    quantiles: int = setting(
        25,
        "The number of quantiles of the return that each critic estimates (SB3: n_quantiles).",
        at_least=1,
        at_most=256,
    )
    dropped_quantiles: int = setting(
        2,
        "How many of the highest quantiles the target drops, per critic (SB3: top_quantiles_to_drop_per_net). "
        "Dropping more is more pessimistic.",
        at_least=0,
    )

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.dropped_quantiles >= self.quantiles:
            raise SettingError(
                "dropped_quantiles", f"is {self.dropped_quantiles}, but must be less than quantiles ({self.quantiles})."
            )


@attrs.frozen(kw_only=True, field_transformer=without("tau"))
class CrossQConfig(SACConfig):
    """The settings of `crossq`, which `msrl describe crossq` lists."""

    learning_rate: Schedule = default(SACConfig, "learning_rate", 1e-3)
    optimizer: Any = default(SACConfig, "optimizer", {"type": "adam", "beta1": 0.5})
    batch_size: int = setting(
        256,
        "The number of transitions in each minibatch. Batch renormalisation uses their statistics, so keep it at 64 "
        "or more.",
        at_least=2,
    )
    policy_delay: int = setting(3, "The number of critic updates for each actor update.", at_least=1)
    renorm_actor: bool = setting(
        True, "Use batch renormalisation in the actor too. Fine-tuning an offline run turns it off."
    )
    renorm_momentum: float = setting(
        0.99,
        "The decay of batch renormalisation's running statistics per update (SB3: 1 - batch_norm_momentum).",
        above=0,
        below=1,
    )
    renorm_warm_up: int = setting(
        100_000,
        "The number of initial updates in which a network uses plain batch normalisation (SB3: renorm_warmup_steps).",
        at_least=0,
        at_most=10_000_000,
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
    presets, search_space = tuning_files(__name__, "ddpg")
    model = "msrl_algos_ac.off_policy.deterministic:DeterministicModel"
    learner = "msrl_algos_ac.off_policy.deterministic:DeterministicLearner"


class TD3(DDPG):
    """Twin delayed DDPG: Fujimoto et al. 2018, arXiv:1802.09477."""

    Config = TD3Config
    presets, search_space = tuning_files(__name__, "td3")


class SAC(FineTuning, ContinuousAlgorithm):
    """Soft actor-critic with a learned temperature: Haarnoja et al. 2018, arXiv:1812.05905."""

    Config = SACConfig
    takes_categories = True
    presets, search_space = tuning_files(__name__, "sac")
    model = "msrl_algos_ac.off_policy.soft:SoftModel"
    learner = "msrl_algos_ac.off_policy.soft:SoftLearner"
    fine_tuning_defaults: ClassVar[Mapping[str, Any]] = {"critic_warm_up": 5000, "anchor": 10.0, "temperature": 0.01}
    squashes = True

    def check(self, spaces: "Spaces") -> None:
        super().check(spaces)
        if isinstance(self.config, SDESettings):
            self.config.check_sde(spaces.action)


class TQC(SAC):
    """Truncated quantile critics: Kuznetsov et al. 2020, arXiv:2005.04269."""

    Config = TQCConfig
    presets, search_space = tuning_files(__name__, "tqc")
    model = "msrl_algos_ac.off_policy.truncated:TruncatedModel"
    learner = "msrl_algos_ac.off_policy.truncated:TruncatedLearner"


class CrossQ(SAC):
    """SAC with batch renormalisation and no target networks: Bhatt et al. 2024, arXiv:1902.05605."""

    Config = CrossQConfig
    presets, search_space = tuning_files(__name__, "crossq")
    model = "msrl_algos_ac.off_policy.cross:CrossModel"
    learner = "msrl_algos_ac.off_policy.cross:CrossLearner"
    fine_tuning_defaults: ClassVar[Mapping[str, Any]] = {**SAC.fine_tuning_defaults, "renorm_actor": False}

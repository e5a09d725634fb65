"""The settings and recipes of the offline algorithms."""

from pathlib import Path
from typing import Any, ClassVar

import attrs

from msrl_algos_ac.off_policy.algorithms import SACConfig, TD3Config
from msrl_algos_ac.settings import CriticSettings
from msrl_algos_common.components import component_setting
from msrl_algos_common.config import default
from msrl_algos_common.joint import JointActions
from msrl_algos_offline.recipe import OfflineAlgorithm, OfflineConfig, OfflineValueConfig
from msrl_core import InputError, setting
from msrl_core.environment import Spaces

__all__ = [
    "AWAC",
    "BC",
    "CQL",
    "TD3BC",
    "AWACConfig",
    "BCConfig",
    "CQLConfig",
    "ImplicitQ",
    "ImplicitQConfig",
    "TD3BCConfig",
]

_SPACES = Path(__file__).with_name("search_spaces")


@attrs.frozen(kw_only=True)
class BCConfig(OfflineConfig):
    """The settings of `bc`, which `msrl describe bc` lists."""

    baseline: ClassVar[bool] = False
    share_encoder: ClassVar[bool] = True  # so that no encoder is made for the critic, which it lacks
    log_std: ClassVar[float] = -1.0


@attrs.frozen(kw_only=True)
class CriticConfig(CriticSettings, OfflineValueConfig):
    pass


@attrs.frozen(kw_only=True)
class TD3BCConfig(CriticConfig):
    """The settings of `td3-bc`, which `msrl describe td3-bc` lists."""

    noise: ClassVar[str] = "gaussian"
    noise_scale: ClassVar[float] = 0.1

    loss: Any = default(TD3Config, "loss", None)
    actor_loss: Any = default(TD3Config, "actor_loss", None)
    policy_delay: int = default(TD3Config, "policy_delay", 2)
    target_noise: float = default(TD3Config, "target_noise", 0.2)
    target_noise_clip: float = default(TD3Config, "target_noise_clip", 0.5)
    bc_weight: float = setting(
        0.1,
        "The weight of the behaviour cloning term, which keeps the actor near the logged actions. It is 1 / alpha in "
        "the paper, which uses 0.4.",
        at_least=0,
    )
    critic_bc_weight: float = setting(
        0.0,
        "The weight of ReBRAC's penalty, in the critics' target, on next actions that are far from the logged ones.",
        at_least=0,
    )
    critic_layer_norm: bool = setting(False, "Apply layer normalisation to the critics' hidden layers, as ReBRAC does.")


@attrs.frozen(kw_only=True)
class AWACConfig(CriticConfig):
    """The settings of `awac`, which `msrl describe awac` lists."""

    inverse_temperature: float = setting(
        1.0,
        "How strongly actions with a high advantage are favoured (beta in the papers). 0 gives plain behaviour "
        "cloning.",
        at_least=0,
    )
    max_weight: float = setting(100.0, "The upper clip on the weight of one logged action.", at_least=1)


@attrs.frozen(kw_only=True)
class ImplicitQConfig(AWACConfig):
    """The settings of `implicit-q`, which `msrl describe implicit-q` lists."""

    expectile: float = setting(
        0.7,
        "The expectile of Q that V is fitted to: 0.5 gives the value of the logged behaviour, and nearly 1 that of "
        "its best actions. Usually 0.7 to 0.9.",
        at_least=0.5,
        below=1,
    )


@attrs.frozen(kw_only=True)
class CQLConfig(CriticConfig):
    """The settings of `cql`, which `msrl describe cql` lists."""

    dueling: ClassVar[bool] = False
    double: ClassVar[bool] = True
    huber: ClassVar[bool] = False
    epsilon: ClassVar[float] = 0.05

    loss: Any = default(SACConfig, "loss", None)
    actor_loss: Any = component_setting(None, "With continuous actions, your own subclass of the actor's loss.")
    conservative_weight: float | None = setting(
        None,
        "The weight of the penalty that lowers the Q-values of actions missing from the logs (alpha in the paper). By "
        "default 1 for discrete actions and 5 for continuous ones.",
        at_least=0,
    )
    action_samples: int = setting(
        3,
        "With continuous actions, the number sampled per state from each of the penalty's three distributions.",
        at_least=1,
    )
    temperature: float = default(SACConfig, "temperature", 0.2)
    learn_temperature: bool = default(SACConfig, "learn_temperature", True)
    target_entropy: float | None = default(SACConfig, "target_entropy", None)


class BC(OfflineAlgorithm):
    """Behaviour cloning: maximises the likelihood of the logged actions."""

    Config, search_space = BCConfig, _SPACES / "bc.toml"
    model = "msrl_algos_ac.on_policy.model:ActorCritic"
    actor_output = "linear"
    learner = "msrl_algos_offline.cloning:CloningLearner"


class CriticAlgorithm(OfflineAlgorithm):
    """An offline algorithm with critics."""

    config: CriticConfig

    def check(self, spaces: Spaces) -> None:
        super().check(spaces)
        self.config.check_sharing()


class TD3BC(CriticAlgorithm):
    """TD3+BC: Fujimoto and Gu 2021, arXiv:2106.06860. With options, ReBRAC: Tarasov et al. 2023, arXiv:2305.09836."""

    Config, search_space = TD3BCConfig, _SPACES / "td3-bc.toml"
    model = "msrl_algos_offline.td3_bc:TD3BCModel"
    actor_output = "tanh"
    learner = "msrl_algos_offline.td3_bc:TD3BCLearner"

    def check(self, spaces: Spaces) -> None:
        super().check(spaces)
        if spaces.action.categories or not spaces.action.is_bounded:
            raise InputError(
                f"td3-bc needs continuous actions with finite bounds, not {spaces.action}. Use implicit-q or bc."
            )


class ImplicitQ(CriticAlgorithm):
    """Implicit Q-learning: Kostrikov et al. 2022, arXiv:2110.06169."""

    Config, search_space = ImplicitQConfig, _SPACES / "implicit-q.toml"
    model = "msrl_algos_offline.weighted:ImplicitModel"
    actor_output = "linear"
    learner = "msrl_algos_offline.weighted:ImplicitLearner"


class AWAC(CriticAlgorithm):
    """Advantage-weighted actor-critic: Nair et al. 2020, arXiv:2006.09359."""

    Config, search_space = AWACConfig, _SPACES / "awac.toml"
    model = "msrl_algos_offline.weighted:WeightedModel"
    actor_output = "linear"
    learner = "msrl_algos_offline.weighted:AWACLearner"


class CQL(CriticAlgorithm):
    """Conservative Q-learning: Kumar et al. 2020, arXiv:2006.04779. It builds on DQN, or SAC for continuous actions."""

    config: CQLConfig
    Config, search_space = CQLConfig, _SPACES / "cql.toml"
    model = "msrl_algos_offline.conservative:ConservativeModel"
    actor_output = "tanh"
    learner = "msrl_algos_offline.conservative:ConservativeLearner"

    def check(self, spaces: Spaces) -> None:
        super().check(spaces)
        action, config = spaces.action, self.config
        if action.is_mixed or not action.is_bounded:
            raise InputError(
                f"cql needs discrete actions, or continuous ones with finite bounds, not {action}. Use implicit-q."
            )
        if action.is_discrete:
            JointActions(action)
            if config.critic_network or config.actor_loss:
                raise InputError("With discrete actions cql has no actor. Unset critic_network and actor_loss.")

    def parts(self, spaces: Spaces) -> tuple[Any, Any]:
        if spaces.action.is_discrete:
            return "msrl_algos_dqn.model:QModel", "msrl_algos_offline.conservative:DiscreteConservativeLearner"
        return super().parts(spaces)

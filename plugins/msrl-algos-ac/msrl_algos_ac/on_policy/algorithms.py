"""The settings and recipes of the on-policy algorithms."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import attrs

from msrl_algos_ac.fine_tuning.recipe import FineTuning, FineTuningSettings
from msrl_algos_ac.sde.settings import SDESettings
from msrl_algos_ac.settings import CriticSettings
from msrl_algos_common.components import chosen, component_setting
from msrl_algos_common.config import NeuralConfig, OnPolicyConfig, RolloutConfig, default, memory_setting, teams_setting
from msrl_algos_common.recipe import RolloutAlgorithm, tuning_files
from msrl_algos_common.teams.policies import policies_setting
from msrl_algos_common.teams.recipe import TeamRolloutAlgorithm
from msrl_core import InputError, Linear, Schedule, setting
from msrl_core.environment import Spaces

__all__ = ["PPO", "PPOConfig"]


@attrs.frozen(kw_only=True, slots=False)
class PolicyGradientSettings(SDESettings, CriticSettings):
    entropy_weight: float = setting(
        0.0,
        "The weight of the entropy bonus in the loss (SB3: ent_coef). About 0.01 keeps the policy exploring.",
        at_least=0,
    )
    value_weight: float = setting(0.5, "The weight of the value loss (SB3: vf_coef).", at_least=0)
    normalize_advantages: bool | Literal["running"] = setting(
        False,
        "Standardise the advantages: true uses the standard deviation of each minibatch (SB3: normalize_advantage), "
        "and running uses that of recent rollouts.",
    )
    log_std: float | None = setting(
        None,
        "The initial log standard deviation of continuous actions, which are scaled to [-1, 1] (SB3: log_std_init). "
        "By default 0, or the value learned by init_from's run.",
        at_least=-20,
        at_most=5,
    )


@attrs.frozen(kw_only=True)
class EpisodeConfig(PolicyGradientSettings, OnPolicyConfig):
    learning_rate: Schedule = default(NeuralConfig, "learning_rate", 3e-3)
    rollout: int = setting(
        4096, "The maximum number of steps between updates, even if the episode has not ended.", at_least=1
    )
    episodes_per_update: int = setting(1, "The number of episodes to collect for each update.", at_least=1)


@attrs.frozen(kw_only=True)
class PGConfig(EpisodeConfig):
    baseline: bool = setting(True, "Subtract a learned value function from the returns, which lowers the variance.")


@attrs.frozen(kw_only=True)
class ACConfig(EpisodeConfig):
    gae_lambda: float = default(RolloutConfig, "gae_lambda", 0.9)


@attrs.frozen(kw_only=True)
class A2CConfig(PolicyGradientSettings, OnPolicyConfig):
    learning_rate: Schedule = default(NeuralConfig, "learning_rate", 7e-4)
    rollout: int = default(OnPolicyConfig, "rollout", 5)
    gae_lambda: float = default(RolloutConfig, "gae_lambda", 1.0)
    optimizer: Any = default(NeuralConfig, "optimizer", "rmsprop")
    memory: int | Any = memory_setting(0)


@attrs.frozen(kw_only=True)
class ClippedConfig(PolicyGradientSettings, RolloutConfig):
    normalize_advantages: bool | Literal["running"] = default(PolicyGradientSettings, "normalize_advantages", "running")
    clip: Schedule = setting(
        0.2,
        "How far the probability ratio may move from 1 before it is clipped (SB3: clip_range). Usually 0.1 to 0.3; "
        "lower is more stable but slower.",
        at_least=0,
        below=1,
    )
    target_kl: float | None = setting(
        None,
        "Stop the epochs on a rollout early once a minibatch's KL divergence exceeds 1.5 times this value. 0.02 is "
        "typical.",
        above=0,
    )


@attrs.frozen(kw_only=True)
class PPOConfig(FineTuningSettings, ClippedConfig):
    """The settings of `ppo`, which `msrl describe ppo` lists."""

    learning_rate: Schedule = default(NeuralConfig, "learning_rate", Linear(start=1e-3, end=0.0))
    epochs: int = default(RolloutConfig, "epochs", 4)
    seed_group: int = component_setting(
        4,
        "The number of environment copies that share each episode's random seed, to reduce the variance of "
        "advantages. Groups are dropped if they do not help. 1 turns them off.",
        at_least=1,
    )
    adaptive_kl: float | None = component_setting(
        None,
        "Lower the actor's learning rate until the KL divergence per rollout is about this value. Fine-tuning an "
        "offline run sets it.",
        above=0,
    )


@attrs.frozen(kw_only=True)
class TeamPPOConfig(ClippedConfig):
    batch_size: int = setting(
        256, "The number of steps in each minibatch. Each step holds all of a team's agents.", at_least=1
    )
    epochs: int = default(RolloutConfig, "epochs", 5)
    learning_rate: Schedule = default(NeuralConfig, "learning_rate", 1e-3)
    activation: Any = default(NeuralConfig, "activation", "relu")
    entropy_weight: float = default(PolicyGradientSettings, "entropy_weight", 0.01)
    teams: dict[str, Any] = teams_setting()
    policies: str | dict[str, Any] = policies_setting()


class PolicyGradientAlgorithm(RolloutAlgorithm):
    """By default, each update takes the whole rollout."""

    config: Any
    model = "msrl_algos_ac.on_policy.model:ActorCritic"
    learner = "msrl_algos_ac.on_policy.learners:WholeRolloutLearner"

    @property
    def encoders(self) -> int:  # type: ignore[override]
        return 1 if self.config.share_encoder else 2

    def check(self, spaces: "Spaces") -> None:
        super().check(spaces)
        self.config.check_sharing()
        self.config.check_sde(spaces.action)

    def minibatch(self, capacity: int) -> tuple[int, int]:
        return capacity, self.config.rollout

    def after_loading(self, networks: Any) -> None:
        super().after_loading(networks)
        if "log_std" in self.given and self.config.log_std is not None:
            for model in self.learning_models(networks):
                if (space := model.spaces.action).continuous:
                    gaussian = model.actions.continuous if space.is_mixed else model.actions
                    (model.actor.head if self.config.sde else gaussian).log_std.asnumpy()[...] = self.config.log_std


class AC(PolicyGradientAlgorithm):
    """Actor-critic with one update after each episode."""

    Config: ClassVar[type] = ACConfig
    presets, search_space = tuning_files(__name__, "ac")
    trainer = "msrl_algos_ac.on_policy.trainer:EpisodeTrainer"

    def buffer(self, spaces: "Spaces", copies: int) -> dict[str, Any]:
        if copies > 1:
            raise InputError(
                f"pg and ac learn episode by episode from one copy, not {copies}. Use env.number=1, or a2c."
            )
        return super().buffer(spaces, copies)


class PG(AC):
    """REINFORCE: Williams 1992, doi:10.1007/BF00992696."""

    Config = PGConfig
    presets, search_space = tuning_files(__name__, "pg")


class A2C(PolicyGradientAlgorithm):
    """The synchronous form of Mnih et al. 2016, arXiv:1602.01783."""

    Config = A2CConfig
    defaults: ClassVar[Mapping[str, Any]] = {"env": {"number": 8}, "steps": 500_000}
    presets, search_space = tuning_files(__name__, "a2c")


class PPO(FineTuning, PolicyGradientAlgorithm):
    """Proximal policy optimisation: Schulman et al. 2017, arXiv:1707.06347."""

    Config: ClassVar[type] = PPOConfig
    defaults: ClassVar[Mapping[str, Any]] = {"env": {"number": 8}, "steps": 2_000_000}
    presets, search_space = tuning_files(__name__, "ppo")
    learner = "msrl_algos_ac.on_policy.learners:PPOLearner"

    fine_tuning_defaults: ClassVar[Mapping[str, Any]] = {"critic_warm_up": 20_000, "adaptive_kl": 0.01}
    squashes = False

    minibatch = RolloutAlgorithm.minibatch

    @classmethod
    def upgrade(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        has_groups = "seed_group" in attrs.fields_dict(cls.Config)
        return {"seed_group": 1} | super().upgrade(stored) if has_groups else super().upgrade(stored)

    def hooks(self) -> dict[str, dict[str, Any]]:
        if (size := chosen(self.config, "seed_group") or 1) == 1:
            return super().hooks()
        return super().hooks() | {
            "seed_group": {"type": "msrl_algos_ac.on_policy.seed_groups:SeedGroups", "size": size}
        }


class IPPO(TeamRolloutAlgorithm, PPO):
    """PPO for teams. The critic sees what each agent sees."""

    Config = TeamPPOConfig
    defaults: ClassVar[Mapping[str, Any]] = {"env": {"number": 16}, "steps": 1_000_000}
    presets, search_space = tuning_files(__name__, "teams")

    def check(self, spaces: "Spaces") -> None:
        super().check(spaces)
        self.config.check_sharing()
        self.config.check_sde(spaces.action)
        if self.shows_state and self.config.share_encoder:
            raise InputError("mappo's critic sees the global state, so it cannot share the actor's encoder. Use ippo.")


class MAPPO(IPPO):
    """IPPO whose critic also sees the global state: Yu et al. 2022, arXiv:2103.01955."""

    shows_state = True

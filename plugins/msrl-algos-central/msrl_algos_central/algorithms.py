"""The settings and recipes of MADDPG and COMA."""

from collections.abc import Mapping
from typing import Any, ClassVar

import attrs

from msrl_algos_common.components import component_setting
from msrl_algos_common.config import (
    NeuralConfig,
    OffPolicyConfig,
    ReplayConfig,
    RolloutConfig,
    default,
    teams_setting,
    without,
)
from msrl_algos_common.recipe import tuning_files
from msrl_algos_common.teams.policies import policies_setting
from msrl_algos_common.teams.recipe import TeamAlgorithm, TeamRolloutAlgorithm
from msrl_core import InputError, Linear, Schedule, setting
from msrl_core.environment import Spaces

__all__ = ["COMA", "MADDPG", "COMAConfig", "MADDPGConfig"]


@attrs.frozen(kw_only=True, slots=False)
class CentralSettings:
    critic_network: Any = component_setting(
        None, "The critic's encoder, if it should differ from the actor's `network`."
    )
    teams: dict[str, Any] = teams_setting()
    policies: str | dict[str, Any] = policies_setting()


@attrs.frozen(kw_only=True)
class MADDPGConfig(CentralSettings, OffPolicyConfig):
    """The settings of `maddpg`, which `msrl describe maddpg` lists."""

    gamma: float = default(NeuralConfig, "gamma", 0.95)
    learning_rate: Schedule = default(NeuralConfig, "learning_rate", 1e-3)
    batch_size: int = setting(
        256, "The number of steps in each minibatch. Each step holds all the agents that share a policy.", at_least=1
    )
    buffer_size: int = setting(100_000, "The capacity of the replay buffer, in steps.", at_least=1)
    train_every: int = default(OffPolicyConfig, "train_every", 8)
    tau: float = default(OffPolicyConfig, "tau", 0.01)
    n_step: int = default(ReplayConfig, "n_step", 3)
    noise_scale: Schedule = setting(
        0.3,
        "The standard deviation of the exploration noise on continuous actions, which are scaled to [-1, 1].",
        at_least=0,
    )
    random_share: float = setting(
        0.1,
        "The probability that a discrete action is sampled uniformly instead of from the actor.",
        at_least=0,
        at_most=1,
    )
    output_penalty: float = setting(
        1e-3, "The weight of a penalty on the actor's mean squared output, which keeps it from saturating.", at_least=0
    )
    actor_loss: Any = component_setting(None, "Your own subclass of the actor's loss, to use in its place.")


@attrs.frozen(kw_only=True, field_transformer=without("bonus"))  # its loss reads no advantages to add one to
class COMAConfig(CentralSettings, RolloutConfig):
    """The settings of `coma`, which `msrl describe coma` lists."""

    learning_rate: Schedule = default(NeuralConfig, "learning_rate", Linear(start=1e-3, end=0.0))
    activation: Any = default(NeuralConfig, "activation", "relu")
    rollout: int = default(RolloutConfig, "rollout", 16)
    epochs: int = default(RolloutConfig, "epochs", 1)
    batch_size: int = setting(
        128, "The number of steps in each minibatch. Each step holds all the agents that share a policy.", at_least=1
    )
    gae_lambda: float = default(RolloutConfig, "gae_lambda", 0.8)
    entropy_weight: Schedule = setting(
        Linear(start=0.03, end=0.0),
        "The weight of the entropy bonus in the loss, as a number or a schedule.",
        at_least=0,
    )


class MADDPG(TeamAlgorithm):
    """Multi-agent DDPG: Lowe et al. 2017, arXiv:1706.02275."""

    Config: ClassVar[type] = MADDPGConfig
    defaults: ClassVar[Mapping[str, Any]] = {"env": {"number": 8}, "steps": 200_000}
    presets, search_space = tuning_files(__name__, "maddpg")
    model = "msrl_algos_central.maddpg:MADDPGModel"
    learner = "msrl_algos_central.maddpg:MADDPGLearner"
    trainer = "replay"
    experience = "msrl_algos_central.others:JointReplay"
    shows_state = sees_all_teams = True

    def check(self, spaces: "Spaces") -> None:
        super().check(spaces)
        if (continuous := spaces.action.continuous) and not continuous.is_bounded:
            raise InputError(f"maddpg needs bounds on continuous actions, unlike {continuous}. Add them, or use mappo.")

    def team_buffer(self, spaces: "Spaces", copies: int, agents: int) -> dict[str, Any]:
        from msrl_algos_common.replay import replay_layout

        steps = max(self.config.buffer_size // copies, 1) * copies
        return replay_layout(spaces).section(steps * agents, self.config.batch_size) | {"type": "uniform"}


class COMA(TeamRolloutAlgorithm):
    """Counterfactual multi-agent policy gradients: Foerster et al. 2018, arXiv:1705.08926."""

    Config: ClassVar[type] = COMAConfig
    defaults: ClassVar[Mapping[str, Any]] = {"env": {"number": 16}, "steps": 1_000_000}
    presets, search_space = tuning_files(__name__, "coma")
    model = "msrl_algos_central.coma:COMAModel"
    learner = "msrl_algos_central.coma:COMALearner"
    shows_state = sees_all_teams = True
    encoders = 2

    def check(self, spaces: "Spaces") -> None:
        super().check(spaces)
        if not spaces.action.is_discrete or len(spaces.action.sizes) > 1:
            raise InputError(f"coma needs one discrete action per agent, not {spaces.action}. Use mappo or maddpg.")

    def hooks(self) -> dict[str, dict[str, Any]]:
        return super().hooks() | {"others": {"type": "msrl_algos_central.others:OthersChoices"}}

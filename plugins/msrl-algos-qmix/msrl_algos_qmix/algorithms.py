"""The settings and recipes of QMIX, VDN and independent Q-learning."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import attrs

from msrl_algos_common.config import OffPolicyConfig, default, memory_setting, teams_setting
from msrl_algos_common.teams.recipe import TeamAlgorithm
from msrl_core import InputError, Linear, Schedule, setting
from msrl_core.environment import Spaces


@attrs.frozen(kw_only=True)
class QMIXConfig(OffPolicyConfig):
    learning_rate: Schedule = default(OffPolicyConfig, "learning_rate", 1e-3)
    max_grad_norm: float = default(OffPolicyConfig, "max_grad_norm", 10.0)
    hidden: tuple[int, ...] = setting((), "The widths of the hidden layers after the recurrent layer.", at_least=1)
    buffer_size: int = setting(100_000, "The capacity of the replay buffer, in steps.", at_least=1)
    batch_size: int = setting(
        12,
        "The number of sequences in each minibatch. Each has longest_episode steps, and is filled with episodes one "
        "after another.",
        at_least=1,
    )
    train_every: int = default(OffPolicyConfig, "train_every", 128)
    tau: float = default(OffPolicyConfig, "tau", 1.0)
    longest_episode: int | None = setting(
        None,
        "The length of a replayed sequence, which no episode may exceed. By default the environment's time limit, or "
        "200 if it has none.",
        at_least=1,
    )
    memory: int | Any = memory_setting(64)
    target_every: int = setting(4000, "The number of environment steps between target network updates.", at_least=1)
    td_lambda: float = setting(
        0.6,
        "The lambda of TD(lambda) targets: 0 gives one-step targets, and 1 Monte Carlo returns.",
        at_least=0,
        at_most=1,
    )
    epsilon: Schedule = setting(
        Linear(start=1.0, end=0.05, fraction=0.1),
        "Each agent's probability of a random action, as a number or a schedule.",
        at_least=0,
        at_most=1,
    )
    mixer: Any = setting(
        "monotonic-mixer", "The network that combines the agents' Q-values, as a name or your own Cell."
    )
    teams: dict[str, Any] = teams_setting()


@attrs.frozen(kw_only=True)
class VDNConfig(QMIXConfig):
    mixer: Any = default(QMIXConfig, "mixer", "sum-mixer")


@attrs.frozen(kw_only=True)
class IQLConfig(QMIXConfig):
    mixer: Any = default(QMIXConfig, "mixer", "no-mixer")


class QMIX(TeamAlgorithm):
    """Rashid et al. 2018, arXiv:1803.11485."""

    Config: ClassVar[type] = QMIXConfig
    defaults: ClassVar[Mapping[str, Any]] = {"env": {"number": 8}, "steps": 500_000}
    presets = Path(__file__).with_name("presets.toml")
    search_space = Path(__file__).with_name("search_space.toml")
    model = "msrl_algos_qmix.model:TeamQModel"
    learner = "msrl_algos_qmix.learner:MixedLearner"
    trainer = "replay"
    experience = "msrl_algos_qmix.episodes:Episodes"

    def check(self, spaces: "Spaces") -> None:
        super().check(spaces)
        if not spaces.action.is_discrete or len(spaces.action.sizes) > 1:
            raise InputError(f"qmix, vdn and iql need one discrete action per agent, not {spaces.action}. Use mappo.")

    def team_buffer(self, spaces: "Spaces", copies: int, agents: int) -> dict[str, Any]:
        from msrl_algos_qmix.episodes import episode_layout

        config = self.config
        lane = (config.longest_episode or spaces.episode_limit or 200) + 1  # the final observation takes a row too
        section = episode_layout(spaces, agents).section(max(config.buffer_size, lane), config.batch_size * lane)
        return section | {"type": "episode", "params": {"sequence": lane}}


class VDN(QMIX):
    """Sunehag et al. 2017, arXiv:1706.05296."""

    Config = VDNConfig


class IQL(QMIX):
    """Each agent learns from its own reward, and takes the others for part of the environment."""

    Config = IQLConfig

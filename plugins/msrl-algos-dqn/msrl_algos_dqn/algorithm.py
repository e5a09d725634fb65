"""The settings and recipes of DQN, C51 and QR-DQN."""

from collections.abc import Mapping
from typing import Any, Literal

import attrs

from msrl_algos_common.components import chosen, component_setting
from msrl_algos_common.config import ReplayConfig, default
from msrl_algos_common.joint import JointActions
from msrl_algos_common.recipe import ReplayAlgorithm, tuning_files
from msrl_core import Linear, Schedule, SettingError, setting
from msrl_core.environment import Spaces

__all__ = ["C51", "DQN", "QRDQN", "C51Config", "DQNConfig", "QRDQNConfig"]


@attrs.frozen(kw_only=True)
class DQNConfig(ReplayConfig):
    """The settings of `dqn`, which `msrl describe dqn` lists."""

    learning_rate: Schedule = default(ReplayConfig, "learning_rate", 5e-4)
    hidden: tuple[int, ...] = default(ReplayConfig, "hidden", (128, 128))
    batch_size: int = default(ReplayConfig, "batch_size", 64)
    train_every: int = default(ReplayConfig, "train_every", 2)
    tau: float = default(ReplayConfig, "tau", 1.0)
    target_every: int = setting(
        250, "The number of environment steps between target network updates (SB3: target_update_interval).", at_least=1
    )
    epsilon: Schedule = setting(
        Linear(start=1.0, end=0.05, fraction=0.15),
        "The probability of a random action, as a number or a schedule.",
        at_least=0,
        at_most=1,
    )
    double: bool = setting(
        True, "Use double Q-learning, which reduces overestimation: the online network picks the target's action."
    )
    dueling: bool = setting(
        False, "Use a dueling network, with separate heads for the state's value and the advantages."
    )
    huber: bool = setting(
        False,
        "Use the Huber loss in place of the squared error. It is more stable, but undervalues rare large rewards.",
    )
    distribution: Literal["categorical", "quantile"] | None = component_setting(
        None, "Learn the distribution of returns, as c51 and qr-dqn do, instead of only their mean."
    )
    atoms: int = component_setting(
        51, "With a distribution, the number of atoms or quantiles.", at_least=2, at_most=1000
    )
    noisy: bool = component_setting(False, "Explore with noisy layers (NoisyNet). Set epsilon=0 to rely on them alone.")

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.huber and chosen(self, "distribution"):
            raise SettingError(
                "huber", "does not apply to a distributional Q-network, which has its own loss. Set it to false."
            )


@attrs.frozen(kw_only=True)
class C51Config(DQNConfig):
    """The settings of `c51`, which `msrl describe c51` lists."""

    distribution: Literal["categorical", "quantile"] | None = default(DQNConfig, "distribution", "categorical")
    learning_rate: Schedule = default(DQNConfig, "learning_rate", 1e-3)


@attrs.frozen(kw_only=True)
class QRDQNConfig(DQNConfig):
    """The settings of `qr-dqn`, which `msrl describe qr-dqn` lists."""

    distribution: Literal["categorical", "quantile"] | None = default(DQNConfig, "distribution", "quantile")
    atoms: int = default(DQNConfig, "atoms", 32)


class DQN(ReplayAlgorithm):
    """Deep Q-learning: Mnih et al. 2015, doi:10.1038/nature14236."""

    Config = DQNConfig
    presets, search_space = tuning_files(__name__, "dqn")
    model = "msrl_algos_dqn.model:QModel"
    learner = "msrl_algos_dqn.learner:DQNLearner"

    @classmethod
    def upgrade(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        return {"huber": True, **super().upgrade(stored)}

    def check(self, spaces: "Spaces") -> None:
        super().check(spaces)
        JointActions(spaces.action)


class C51(DQN):
    """DQN with a categorical distribution of returns: Bellemare et al. 2017, arXiv:1707.06887."""

    Config, presets = C51Config, tuning_files(__name__, "c51")[0]


class QRDQN(DQN):
    """DQN with quantiles of returns: Dabney et al. 2018, arXiv:1710.10044."""

    Config, presets = QRDQNConfig, tuning_files(__name__, "qr-dqn")[0]

"""The settings and the recipe of GAIL. This module does not import MindSpore."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import attrs

from msrl_algos_ac.on_policy.algorithms import PPO, PPOConfig
from msrl_algos_common.config import default
from msrl_core import SettingError, setting
from msrl_core.notices import log

if TYPE_CHECKING:
    from msrl_data import Dataset

__all__ = ["GAIL", "GAILConfig"]


@attrs.frozen(kw_only=True)
class GAILConfig(PPOConfig):
    """The settings of `gail`, which `msrl describe gail` lists."""

    gamma: float = setting(0.95, "The discount factor for the discriminator's reward.", at_least=0, below=1)
    gae_lambda: float = default(PPOConfig, "gae_lambda", 0.9)
    activation: Any = default(PPOConfig, "activation", "relu")
    epochs: int = default(PPOConfig, "epochs", 8)
    seed_group: int = default(PPOConfig, "seed_group", 1)
    adaptive_kl: float | None = default(PPOConfig, "adaptive_kl", 0.01)
    normalize_rewards: bool = setting(False, "Not supported, because the discriminator's reward has its own scale.")
    least_log_std: float = setting(
        -2.0,
        "The lower bound of the policy's log standard deviation. Without it, a deterministic expert would stop all "
        "exploration.",
    )
    discriminator_hidden: tuple[int, ...] = setting(
        (64, 64), "The widths of the discriminator's hidden layers.", at_least=1
    )
    discriminator_rate: float = setting(1e-3, "The discriminator's learning rate.", at_least=0)
    discriminator_updates: int = setting(
        8,
        "The number of discriminator updates per rollout. With too many it overfits, and its reward stops guiding the "
        "policy.",
        at_least=1,
    )

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        for name in ("normalize_rewards", "clip_rewards", "constraints"):
            if getattr(self, name):
                raise SettingError(name, "acts on the environment's reward, which gail does not learn from. Unset it.")


class GAIL(PPO):
    """Generative adversarial imitation learning: Ho and Ermon 2016, arXiv:1606.03476."""

    presets: ClassVar[Any] = None  # PPO's are tuned for the environments' own rewards
    Config, search_space = GAILConfig, Path(__file__).parents[1] / "search_spaces" / "gail.toml"
    defaults: ClassVar[Mapping[str, Any]] = {"env": {"number": 8}, "steps": 300_000}
    uses_data, actor_output = "required", "linear"
    learner = "msrl_algos_offline.gail.learner:GAILLearner"

    def start_from(self, source: Mapping[str, Any] | None) -> None:
        super().start_from(source and {**source, "normalize_rewards": False})

    def check_data(self, data: "Dataset") -> None:
        if not data.terminated.any() and len(set(data.lengths)) > 2:
            log.warning(
                "The demonstrations differ in length, yet none terminates, so gail will learn to avoid the task's "
                "end. If they did reach it, name that column with data.terminated."
            )

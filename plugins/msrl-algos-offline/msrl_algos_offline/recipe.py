"""The settings and the recipe that offline algorithms share. This module does not import MindSpore."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import attrs
import numpy as np

from msrl_algos_common.components import chosen
from msrl_algos_common.config import ReplayConfig, StoredConfig, default, memory_setting
from msrl_algos_common.recipe import NeuralAlgorithm
from msrl_core import InputError, Linear, Schedule, SettingError
from msrl_core.environment import Spaces

if TYPE_CHECKING:
    from msrl_data import Dataset

__all__ = ["OfflineAlgorithm", "OfflineConfig", "OfflineValueConfig"]

_UNSCALED = 0.02, 50.0
"""The sizes of action that a network's output can reach without scaling."""


@attrs.frozen(kw_only=True)
class OfflineConfig(StoredConfig):
    """The settings of every offline algorithm."""

    learning_rate: Schedule = default(StoredConfig, "learning_rate", Linear(start=1e-3))
    hidden: tuple[int, ...] = default(StoredConfig, "hidden", (256, 256))
    memory: int | Any = memory_setting(0)
    sequence: int = default(ReplayConfig, "sequence", 16)
    burn_in: int = default(ReplayConfig, "burn_in", 0)

    def __attrs_post_init__(self) -> None:
        if chosen(self, "memory") and self.batch_size % self.sequence:
            raise SettingError("sequence", f"is {self.sequence}, but must divide batch_size ({self.batch_size}).")
        if self.buffer is not None:
            raise SettingError("buffer", "has no use here, since batches are drawn from the data set. Leave it out.")


@attrs.frozen(kw_only=True)
class OfflineValueConfig(OfflineConfig):
    """The settings of an offline algorithm that learns from rewards."""

    tau: float = default(ReplayConfig, "tau", 0.02)
    n_step: int = default(ReplayConfig, "n_step", 1)


class OfflineAlgorithm(NeuralAlgorithm):
    """An algorithm that learns from a data set alone. A subclass sets `Config`, `model` and `learner`.

    With an `OfflineValueConfig` it needs rewards, and learns only from steps whose outcome was logged.
    """

    config: OfflineConfig
    offline, uses_data = True, "required"
    trainer = "offline"
    defaults: ClassVar[Mapping[str, Any]] = {"updates": 20_000}

    def check_data(self, data: "Dataset") -> None:
        if isinstance(self.config, OfflineValueConfig):
            data.require_rewards()
            if not len(data.transitions()):
                raise InputError(
                    "No step of the data has a known outcome, as each is an episode's last and did not terminate. "
                    "Check data.episode, or name the column data.terminated."
                )
        space = data.spaces.action
        actions = data.actions.reshape(len(data), -1)
        for feature in np.flatnonzero(np.abs(space.boundary).max(0).ravel() >= np.finfo(np.float32).max):
            if (size := np.abs(actions[:, feature]).max()) and not _UNSCALED[0] < size < _UNSCALED[1]:
                raise InputError(
                    f"Feature {feature} of the actions reaches {size:.3g}, and the environment gives no bounds to "
                    "scale it by. Give its action space finite bounds, or train without the environment."
                )

    def parts(self, spaces: Spaces) -> tuple[Any, Any]:
        """Return the model and the learner for these spaces."""
        return self.model, self.learner

    def expand(self, spaces: Spaces, copies: int) -> dict[str, Any]:
        model, learner = self.parts(spaces)
        types = {"policy_and_network": model, "actor": "logs", "learner": learner, "trainer": self.trainer}
        return {name: {"type": each, "params": {"config": self.config}} for name, each in types.items()}

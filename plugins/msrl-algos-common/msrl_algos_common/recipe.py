"""The parts of a recipe that neural algorithms share. This module does not import MindSpore."""

from collections.abc import Mapping
from typing import Any, ClassVar

import attrs

from msrl_algos_common.config import NeuralConfig, OffPolicyConfig, ReplayConfig, final_exploration
from msrl_core import Algorithm, InputError
from msrl_core.environment import Spaces

__all__ = ["NeuralAlgorithm", "ReplayAlgorithm"]

_INHERITED = ("normalize_observations", "normalize_rewards", "channels", "preprocessing")
"""The settings that say what weights take in and give out."""


class NeuralAlgorithm(Algorithm):
    """Gives each part `config`. A subclass names its model, learner and trainer, and sizes its buffer."""

    model: ClassVar[Any]
    learner: ClassVar[Any]
    trainer: ClassVar[Any]
    experience: ClassVar[Any]
    """The `Experience` through which the actor fills the buffer: the class, or its import path."""

    @classmethod
    def upgrade(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        known = cls.Config and issubclass(cls.Config, NeuralConfig)
        return {"preprocessing": 1, **stored} if known else dict(stored)

    def start_from(self, source: Mapping[str, Any] | None) -> None:
        """Read observations and rewards as the source did, and go on from its policy rather than from random play."""
        if source is None or not isinstance(self.config, NeuralConfig):
            return
        stored = self.upgrade(source)
        changes = {name: stored[name] for name in _INHERITED if name in stored}
        if self.starts_trained(source):
            changes |= final_exploration(self.config)
            changes |= {"warm_up": "policy"} if isinstance(self.config, OffPolicyConfig) else {}
        self.config = attrs.evolve(self.config, **{key: changes[key] for key in changes.keys() - self.given})

    def starts_trained(self, source: Mapping[str, Any]) -> bool:
        """Return whether a run with the settings `source` has trained all that this one trains."""
        return True

    def after_loading(self, networks: Any) -> None:
        for model in self.learning_models(networks):
            model.begin_fine_tuning()

    def learning_models(self, networks: Any) -> list[Any]:
        """Return each `Model` that is trained, given `policy_and_network`."""
        return [networks]

    def check(self, spaces: "Spaces") -> None:
        if spaces.action.batch_shape:
            raise InputError("This algorithm trains one agent, but the environment has several. Use mappo or qmix.")

    def buffer(self, spaces: "Spaces", copies: int) -> dict[str, Any]:
        """Return the `replay_buffer` section."""
        raise NotImplementedError

    def expand(self, spaces: "Spaces", copies: int) -> dict[str, Any]:
        params = {"config": self.config}
        return {
            "policy_and_network": {"type": self.model, "params": params},
            "actor": {"type": "policy", "params": params | {"experience": self.experience}},
            "learner": {"type": self.learner, "params": params},
            "trainer": {"type": self.trainer, "params": params},
            "replay_buffer": self.buffer(spaces, copies),
        }


class ReplayAlgorithm(NeuralAlgorithm):
    """An algorithm that learns from replayed transitions."""

    config: ReplayConfig
    trainer = "replay"
    experience = "msrl_algos_common.replay:Replay"

    def buffer(self, spaces: "Spaces", copies: int) -> dict[str, Any]:
        from msrl_algos_common.replay import replay_layout

        config = self.config
        section = replay_layout(spaces).section(max(config.buffer_size // copies, 1) * copies, config.batch_size)
        if config.prioritized:
            return section | {"type": "priority", "params": {"alpha": config.priority_alpha}}
        return section | {"type": "uniform"}

"""The parts of a recipe that neural algorithms share. This module does not import MindSpore."""

from typing import TYPE_CHECKING, Any, ClassVar

from msrl_algos_common.config import ReplayConfig
from msrl_core import Algorithm, InputError

if TYPE_CHECKING:
    from msrl_core.environment import Spaces


class NeuralAlgorithm(Algorithm):
    """Gives each part `config`. A subclass names its model, learner and trainer, and sizes its buffer."""

    model: ClassVar[Any]
    learner: ClassVar[Any]
    trainer: ClassVar[Any]
    experience: ClassVar[Any]
    """The `Experience` through which the actor fills the buffer: the class, or its import path."""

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

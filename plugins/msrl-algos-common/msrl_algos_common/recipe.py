"""The parts of a recipe that neural algorithms share. This module does not import MindSpore."""

import inspect
from collections.abc import Mapping
from typing import Any, ClassVar

import attrs

from msrl_algos_common.components import as_table, chosen
from msrl_algos_common.config import NeuralConfig, OffPolicyConfig, ReplayConfig, RolloutConfig, final_exploration
from msrl_core import Algorithm, InputError
from msrl_core.config.component import component_class
from msrl_core.core import Buffer
from msrl_core.environment import Spaces
from msrl_core.errors import suggest
from msrl_state.authorship import is_library

__all__ = ["NeuralAlgorithm", "ReplayAlgorithm", "RolloutAlgorithm"]

_INHERITED = ("normalize_observations", "normalize_rewards", "channels", "preprocessing", "activation")
"""The settings that say what weights take in and give out, and that no shape of a weight reveals."""
_ADDED = (
    "optimizer",
    "layer_norm",
    "loss",
    "actor_loss",
    "buffer",
    "bonus",
    "memory",
    "critic_network",
    "share_encoder",
)
"""The settings that a stored run may lack. It had their defaults, whatever a preset now says."""


class NeuralAlgorithm(Algorithm):
    """Gives each part `config`. A subclass names its model, learner and trainer, and sizes its buffer."""

    model: ClassVar[Any]
    learner: ClassVar[Any]
    trainer: ClassVar[Any]
    experience: ClassVar[Any]
    """The `Experience` through which the actor fills the buffer: the class, or its import path."""

    @classmethod
    def upgrade(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        if not (cls.Config and issubclass(cls.Config, NeuralConfig)):
            return dict(stored)
        added = {field.name: field.default for field in attrs.fields(cls.Config) if field.name in _ADDED}
        return {"preprocessing": 1, **added, **stored}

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
            "replay_buffer": self.with_chosen_buffer(self.buffer(spaces, copies)),
        }

    def with_chosen_buffer(self, section: dict[str, Any]) -> dict[str, Any]:
        """Return a buffer's section with the class that the setting `buffer` names, if any, and its arguments."""
        if (given := chosen(self.config, "buffer")) is None:
            return section
        base = Buffer if section["type"] == "uniform" else component_class("buffer", section["type"], Buffer)
        cls, own = component_class("buffer", given, base), as_table(given)
        del own["type"]
        _refuse_unused_methods(cls, base)
        arguments = inspect.signature(cls).parameters
        if not any(argument.kind is argument.VAR_KEYWORD for argument in arguments.values()):
            for name in own.keys() - arguments.keys():
                raise InputError(f"The buffer {cls.__name__} has no argument {name}. {suggest(name, arguments)}")
        return section | {"type": cls, "params": section.get("params", {}) | own}


class ReplayAlgorithm(NeuralAlgorithm):
    """An algorithm that learns from replayed transitions."""

    config: ReplayConfig
    trainer = "replay"

    @property
    def experience(self) -> str:
        recurrent = chosen(self.config, "memory")
        return "msrl_algos_common." + ("memory.windows:WindowReplay" if recurrent else "replay:Replay")

    def buffer(self, spaces: "Spaces", copies: int) -> dict[str, Any]:
        from msrl_algos_common.replay import replay_layout

        config = self.config
        drawn = config.batch_size // config.sequence if chosen(config, "memory") else config.batch_size
        section = replay_layout(spaces).section(max(config.buffer_size // copies, 1) * copies, drawn)
        own = chosen(config, "buffer")
        by_priority = own is not None and issubclass(
            component_class("buffer", own, Buffer), component_class("buffer", "priority", Buffer)
        )
        if config.prioritized and own is not None and not by_priority:
            raise InputError(
                "With algorithm.prioritized, algorithm.buffer must be a subclass of PriorityReplayBuffer. Unset one."
            )
        if config.prioritized or by_priority:
            return section | {"type": "priority", "params": {"alpha": config.priority_alpha}}
        return section | {"type": "uniform"}


class RolloutAlgorithm(NeuralAlgorithm):
    """An algorithm that collects a rollout, learns from it in minibatches, and discards it."""

    config: RolloutConfig
    trainer = "rollout"
    experience = "msrl_algos_common.on_policy.rollout:Rollout"
    encoders = 1
    """How many encoders its model makes. With `memory`, each has one, which the rollout stores."""

    def minibatch(self, capacity: int) -> tuple[int, int]:
        """Return the steps in an update, and how many of them follow each other if there is a memory."""
        return min(self.config.batch_size, capacity), self.config.sequence

    def buffer(self, spaces: "Spaces", copies: int) -> dict[str, Any]:
        from msrl_algos_common.memory.cells import build_memory
        from msrl_algos_common.on_policy.rollout import rollout_layout

        memory, capacity = chosen(self.config, "memory"), self.config.rollout * copies
        batch_size, sequence = self.minibatch(capacity)
        layout = rollout_layout(spaces, self.encoders * sum(build_memory(memory)[2]) if memory else 0)
        params = {"copies": copies, "sequence": sequence if memory else 1}
        return layout.section(capacity, batch_size) | {"type": "rollout", "params": params}


def _refuse_unused_methods(cls: Any, base: Any) -> None:
    """Training binds a buffer's `writer` and `draw`, and never calls `insert` or `sample`."""
    base = next(each for each in cls.__mro__ if each is base or is_library(each))
    own = cls.__mro__[: cls.__mro__.index(base)]
    draws = any(
        "draw" in (*vars(each), *getattr(getattr(each.__init__, "__code__", None), "co_names", ())) for each in own
    )
    if cls.insert is not base.insert and cls.writer is base.writer:
        raise InputError(f"Training would never call {cls.__name__}.insert. To change what is stored, write `writer`.")
    if not draws and (base is Buffer or cls.sample is not base.sample):
        raise InputError(
            f"{cls.__name__} has no `draw`, and training never calls `sample`. Write a method `draw(self)` that puts "
            "the slots of a batch, from 0 to `self.size()`, into the array `self.indices`."
        )

"""The base classes of neural algorithms (recipes). This module does not import MindSpore."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import attrs

from msrl_algos_common.buffers import is_prioritized, with_chosen_buffer
from msrl_algos_common.components import chosen
from msrl_algos_common.config import NeuralConfig, OffPolicyConfig, ReplayConfig, RolloutConfig, final_exploration
from msrl_algos_common.hindsight.settings import hindsight_settings
from msrl_core import Algorithm, InputError
from msrl_core.discovery import backend
from msrl_core.environment import Spaces

__all__ = ["NeuralAlgorithm", "ReplayAlgorithm", "RolloutAlgorithm", "tuning_files"]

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
    "clip_rewards",
    "hindsight",
    "constraints",
    "sde",
)
"""The settings that a stored run may lack. It had their defaults, whatever a preset now says."""


def tuning_files(module: str, name: str) -> tuple[Path, Path]:
    """Return presets/NAME.toml and search_spaces/NAME.toml in the top package of `module`, given as `__name__`."""
    folder = Path(sys.modules[module.partition(".")[0]].__path__[0])
    return folder / "presets" / f"{name}.toml", folder / "search_spaces" / f"{name}.toml"


class NeuralAlgorithm(Algorithm):
    """The base class of neural algorithms. A subclass sets its model, learner and trainer, and sizes its buffer.

    Every part receives the settings as `params["config"]`.
    """

    model: ClassVar[Any]
    learner: ClassVar[Any]
    trainer: ClassVar[Any]
    experience: ClassVar[Any]
    """The `Experience` through which the actor fills the buffer: the class, or its import path."""
    actor_output: ClassVar[str | None] = None
    """Set it to let PPO and SAC start from the model's `actor` alone: `linear` if its outputs are the logits and then
    the continuous choices, or `tanh` if those are the outputs' tanh."""

    @classmethod
    def upgrade(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        if not (cls.Config and issubclass(cls.Config, NeuralConfig)):
            return dict(stored)
        added = {field.name: field.default for field in attrs.fields(cls.Config) if field.name in _ADDED}
        return {"preprocessing": 1, **added, **stored}

    def start_from(self, source: Mapping[str, Any] | None) -> None:
        """Inherit the `init_from` run's normalisation settings, and explore with its policy, not at random."""
        if source is None or not isinstance(self.config, NeuralConfig):
            return
        stored = self.upgrade(source)
        changes = {name: stored[name] for name in _INHERITED if name in stored}
        if self.starts_trained(source):
            changes |= final_exploration(self.config)
            changes |= {"warm_up": "policy"} if isinstance(self.config, OffPolicyConfig) else {}
        self.change_defaults(changes)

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

    def limits(self) -> Mapping[str, float]:
        return chosen(self.config, "constraints") or {}

    def hooks(self) -> dict[str, dict[str, Any]]:
        """Return the `Hook`s by name, in the order in which they are called. Each is a table of `type` and settings."""
        limits = self.limits()
        return (
            {"constraints": {"type": "msrl_algos_common.constraints:Constraints", "limits": limits}} if limits else {}
        )

    def buffer(self, spaces: "Spaces", copies: int) -> dict[str, Any]:
        """Return the `replay_buffer` section."""
        raise NotImplementedError

    def expand(self, spaces: "Spaces", copies: int) -> dict[str, Any]:
        params = {"config": self.config}
        return {
            "policy_and_network": {"type": self.model, "params": params},
            "actor": {"type": "policy", "params": params | {"experience": self.experience, "hooks": self.hooks()}},
            "learner": {"type": self.learner, "params": params},
            "trainer": {"type": self.trainer, "params": params},
            "replay_buffer": with_chosen_buffer(self.buffer(spaces, copies), self.config),
        }


class ReplayAlgorithm(NeuralAlgorithm):
    """The base class of off-policy algorithms, which learn from a replay buffer."""

    config: ReplayConfig
    trainer = "replay"
    uses_data = "optional"
    _has_data = False

    @property
    def experience(self) -> str:
        recurrent = chosen(self.config, "memory")
        return "msrl_algos_common." + ("memory.windows:WindowReplay" if recurrent else "replay:Replay")

    def check_data(self, data: Any) -> None:
        """Accept demonstrations, which `hooks` then mixes into each batch."""
        backend("demonstrations")  # which says what to install
        data.require_rewards()
        if self.limits():
            raise InputError(
                "A data set holds no costs, so it cannot be used with algorithm.constraints. Leave one of them out."
            )
        if not len(data.transitions()):
            raise InputError(
                "No step of the data has a known outcome (a next observation or a termination). Check data.episode, "
                "or supply longer episodes."
            )
        self._has_data = True

    def start_from(self, source: Mapping[str, Any] | None) -> None:
        """With a data set, limit the overestimation of actions that it lacks, as RLPD and DQfD do.

        A run with `init_from` keeps the layers of its source.
        """
        super().start_from(source)
        if self._has_data:
            changes: dict[str, Any] = {"n_step": max(self.config.n_step, 3)}
            if chosen(self.config, "layer_norm") is not None:
                changes["layer_norm"] = source is None or source.get("layer_norm", False)
            self.change_defaults(changes)

    def hooks(self) -> dict[str, dict[str, Any]]:
        hooks: dict[str, dict[str, Any]] = {}
        if settings := hindsight_settings(chosen(self.config, "hindsight")):
            hooks["hindsight"] = {"type": "msrl_algos_common.hindsight.relabelling:Hindsight", **settings}
        if limits := self.limits():
            hooks["constraints"] = {"type": "msrl_algos_common.constraints:ReplayedConstraints", "limits": limits}
        if self._has_data:  # last, since the others take each row to be the buffer's
            hooks["data"] = {"type": backend("demonstrations"), "share": chosen(self.config, "data_share") or 0.5}
        return hooks

    def buffer(self, spaces: "Spaces", copies: int) -> dict[str, Any]:
        from msrl_algos_common.replay import replay_layout

        config = self.config
        drawn = config.batch_size // config.sequence if chosen(config, "memory") else config.batch_size
        section = replay_layout(spaces).section(max(config.buffer_size // copies, 1) * copies, drawn)
        if is_prioritized(config):
            return section | {"type": "priority", "params": {"alpha": config.priority_alpha}}
        return section | {"type": "uniform"}


class RolloutAlgorithm(NeuralAlgorithm):
    """The base class of on-policy algorithms, which collect a rollout, learn from it in minibatches, and discard it."""

    config: RolloutConfig
    trainer = "rollout"
    experience = "msrl_algos_common.on_policy.rollout:Rollout"
    encoders = 1
    """The number of encoders that the model builds. With `memory`, the rollout stores a hidden state for each."""

    def minibatch(self, capacity: int) -> tuple[int, int]:
        """Return the size of a minibatch, and the length of its sequences if the model is recurrent."""
        return min(self.config.batch_size, capacity), self.config.sequence

    def buffer(self, spaces: "Spaces", copies: int) -> dict[str, Any]:
        from msrl_algos_common.on_policy.rollout import rollout_layout

        memory, capacity = chosen(self.config, "memory"), self.config.rollout * copies
        batch_size, sequence = self.minibatch(capacity)
        layout = rollout_layout(spaces, self.encoders * _state_size(memory or 0))
        params = {"copies": copies, "sequence": sequence if memory else 1}
        return layout.section(capacity, batch_size) | {"type": "rollout", "params": params}


def _state_size(memory: Any) -> int:
    """Return the width of one encoder's memory. Unless it is a GRU's, only the Cell can tell."""
    if type(memory) is int:
        return memory
    from msrl_algos_common.memory.cells import build_memory

    return sum(build_memory(memory)[2])

"""The settings and the recipe of a run that takes over another algorithm's policy. It does not import MindSpore."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import attrs

from msrl_algos_common.components import chosen, component_setting
from msrl_algos_common.recipe import NeuralAlgorithm
from msrl_core import InputError
from msrl_core.discovery import installed_registry
from msrl_core.environment import Spaces
from msrl_core.notices import log
from msrl_core.state import State

_ARCHITECTURE = ("hidden", "layer_norm", "network", "memory")


@attrs.frozen(kw_only=True, slots=False)
class FineTuningSettings:
    critic_warm_up: int = component_setting(
        0,
        "Steps at the start in which only the critic is trained, up to a fifth of the run. Fine-tuning an offline run "
        "sets it.",
        at_least=0,
    )
    adapter: Literal["linear", "tanh"] | None = component_setting(
        None, "How the outputs of an actor that another algorithm trained map to continuous actions. init_from sets it."
    )


class FineTuning(NeuralAlgorithm):
    """Starts from the actor of any recipe that has an `actor_output`, with a new critic.

    Attributes:
        fine_tuning_defaults: The settings that such a start takes, unless the user gives them.
        squashes: Whether its own actor gives a mean and a log deviation before tanh, or else just the mean.
    """

    fine_tuning_defaults: ClassVar[Mapping[str, Any]]
    squashes: ClassVar[bool]

    def start_from(self, source: Mapping[str, Any] | None) -> None:
        before = self.config
        super().start_from(source)
        if source is None or not isinstance(self.config, FineTuningSettings):
            return
        output = _actor_output(source["type"], type(self))
        self.adapts_weights = output is not None
        if self.adapts_weights:
            changes = {name: source[name] for name in _ARCHITECTURE if name in source}
            changes |= {"adapter": output, "sde": False, "share_encoder": False, **self.fine_tuning_defaults}
            changes["normalize_rewards"] = before.normalize_rewards  # it belongs to the critic
        else:  # the source may itself have begun so, and its actor still needs small steps
            kept = ("adapter", *_ARCHITECTURE, *self.fine_tuning_defaults) if source.get("adapter") else ()
            changes = {name: source[name] for name in kept if name in source}
        changes = {name: tuple(value) if name == "hidden" else value for name, value in changes.items()}
        self.change_defaults(changes)

    def check(self, spaces: Spaces) -> None:
        super().check(spaces)
        if chosen(self.config, "adapter") and self.config.sde:
            raise InputError("algorithm.sde cannot be used with an actor that another algorithm trained. Unset it.")

    def adapt_weights(self, saved: State, own: State, trained: Spaces, spaces: Spaces) -> State:
        from msrl_algos_ac.fine_tuning.weights import with_actor

        adapted = with_actor(own, saved, trained, spaces, self.squashes)
        log.info(
            "The policy comes from init_from, and the critic is new. The critic is trained first, while the policy "
            "stays fixed."
        )
        return adapted


def _actor_output(name: Any, own: type) -> str | None:
    """Return the `actor_output` of another algorithm than `own`, if it is installed."""
    try:
        recipe = installed_registry().find("algorithm", name).load() if isinstance(name, str) else None
    except InputError:
        return None
    return None if recipe is own else getattr(recipe, "actor_output", None)

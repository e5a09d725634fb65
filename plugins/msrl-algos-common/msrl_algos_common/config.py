"""The settings that neural algorithms share. This module does not import MindSpore."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, Literal

import attrs

from msrl_algos_common.components import chosen, component_setting
from msrl_algos_common.hindsight.settings import hindsight_settings
from msrl_core import Linear, Schedule, SettingError, setting
from msrl_core.errors import suggest

__all__ = [
    "NeuralConfig",
    "OffPolicyConfig",
    "OnPolicyConfig",
    "ReplayConfig",
    "RolloutConfig",
    "StoredConfig",
    "default",
    "final_exploration",
    "memory_setting",
    "teams_setting",
    "without",
]

ACTIVATIONS = {
    "relu": "ReLU",
    "tanh": "Tanh",
    "elu": "ELU",
    "gelu": "GELU",
    "silu": "SiLU",
    "swish": "SiLU",
    "mish": "Mish",
    "selu": "SeLU",
    "leaky-relu": "LeakyReLU",
    "relu6": "ReLU6",
    "sigmoid": "Sigmoid",
    "softsign": "Softsign",
}
"""The class in `mindspore.nn` of each activation that has a name."""


def default(config: type, name: str, value: Any) -> Any:
    """Return the setting `name` of `config` with another default, keeping its help and range."""
    field = attrs.fields_dict(config)[name]
    return attrs.field(default=value, converter=field.converter, validator=field.validator, metadata=field.metadata)


def without(name: str) -> Callable[[type, list[Any]], list[Any]]:
    """Return the `field_transformer` that leaves an inherited setting out of a config."""
    return lambda _, fields: [field for field in fields if field.name != name]


def _activation_name(given: Any) -> Any:
    return given.strip().lower().replace("_", "-") if isinstance(given, str) and ":" not in given else given


def _check_activation(_: Any, field: "attrs.Attribute[Any]", given: Any) -> None:
    if isinstance(given, str) and ":" not in given and given not in ACTIVATIONS:
        raise SettingError(field.name, f"cannot be {given!r}. {suggest(given, ACTIVATIONS)}")


def memory_setting(width: int) -> Any:
    """Return the setting `memory`, with a GRU of this width by default, or for 0 with none."""
    return component_setting(
        width,
        "For a task that one observation does not reveal: the width of a GRU, or gru, lstm, mingru or your own Cell.",
        at_least=min(width, 1),
        at_most=4096,
    )


def _bonus_setting() -> Any:
    return component_setting(None, "A reward bonus that drives exploration, such as rnd.")


def _checked_limits(given: Any) -> Any:
    for key, limit in given.items():
        if isinstance(limit, bool) or not isinstance(limit, numbers.Real) or not math.isfinite(limit):
            raise SettingError(
                f"constraints.{key}", f"is {limit!r}, but it must be a number: the limit on info[{key!r}]."
            )
    return {str(key): float(limit) for key, limit in given.items()}


def _constraints_setting() -> Any:
    help = "For keys of `info`, the limit on their sum in an episode. Lagrange multipliers hold its mean below that."
    return attrs.field(default={}, converter=_checked_limits, metadata={"help": help, "component": True})


@attrs.frozen(kw_only=True)
class NeuralConfig:
    gamma: float = setting(
        0.99, "Discount per step; the agent looks about 1 / (1 - gamma) steps ahead.", at_least=0, at_most=1
    )
    learning_rate: Schedule = setting(3e-4, "The optimiser's step size, or a schedule of it.", at_least=0)
    max_grad_norm: float = setting(0.0, "Gradients are scaled down to this length; 0 leaves them alone.", at_least=0)
    hidden: tuple[int, ...] = setting((64, 64), "The widths of the hidden layers.", at_least=1)
    activation: Any = attrs.field(
        default="relu",
        converter=_activation_name,
        validator=_check_activation,
        metadata={"help": f"What follows each hidden layer: {', '.join(ACTIVATIONS)} or a Cell's class."},
    )
    layer_norm: bool = component_setting(False, "Normalise each hidden layer before its activation.")
    network: Any = component_setting(
        None, "What turns an observation into features for the hidden layers: an encoder's name, or your own Cell."
    )
    optimizer: Any = component_setting("adam", "adam, adamw, rmsprop, sgd, muon or your own class.")
    loss: Any = component_setting(None, "Your own subclass of the algorithm's loss.")
    buffer: Any = component_setting(None, "Another buffer than the algorithm's own: a name or your own class.")
    normalize_observations: bool = setting(True, "Standardise numbers and pixels by their running mean and variance.")
    normalize_rewards: bool = setting(True, "Learn values in units set by the rewards seen so far. It clips nothing.")
    clip_rewards: bool = component_setting(
        False, "Learn from rewards clipped to -1 and 1, as is usual on Atari. Logged returns stay the true ones."
    )
    channels: Literal["auto", "first", "last", "none"] = setting(
        "auto", "Where a picture has its channels. With none, or if auto cannot tell, it is a flat vector."
    )
    preprocessing: int = setting(
        2,
        "The version of the preprocessing. Older runs have 1, and pass it on with their weights.",
        at_least=1,
        at_most=2,
    )


@attrs.frozen(kw_only=True)
class StoredConfig(NeuralConfig):
    """The settings of an algorithm that learns from stored transitions, whether replayed or logged."""

    batch_size: int = setting(256, "Transitions in each update.", at_least=1)


@attrs.frozen(kw_only=True)
class OffPolicyConfig(StoredConfig):
    buffer_size: int = setting(100_000, "Transitions kept for replay.", at_least=1)
    learning_starts: int = setting(1000, "Steps of warm-up before learning begins.", at_least=0)
    warm_up: Literal["random", "policy"] = setting("random", "How to act until then. With init_from, the policy does.")
    train_every: int = setting(1, "Environment steps, summed over copies, between rounds of updates.", at_least=1)
    gradient_steps: int = setting(1, "Updates in each round.", at_least=1)
    tau: float = setting(
        0.005, "How far a target network moves towards the trained one; 1 copies it.", above=0, at_most=1
    )


@attrs.frozen(kw_only=True)
class ReplayConfig(OffPolicyConfig):
    n_step: int = setting(
        1, "Rewards summed before bootstrapping. More spreads a sparse reward sooner.", at_least=1, at_most=1000
    )
    prioritized: bool = setting(False, "Replay transitions with large errors more often.")
    priority_alpha: float = setting(
        0.6, "How much priorities count, from not at all to in full.", at_least=0, at_most=1
    )
    priority_beta: Schedule = setting(
        Linear(start=0.4, end=1.0),
        "How much of the bias of priorities is corrected.",
        at_least=0,
        at_most=1,
        needs="prioritized",
    )
    memory: int | Any = memory_setting(0)
    sequence: int = component_setting(
        8, "With memory, the steps of a replayed window that are learned from.", at_least=1
    )
    burn_in: int = component_setting(
        4, "With memory, the steps before a window that only bring the stored memory up to date.", at_least=0
    )
    bonus: Any = _bonus_setting()
    hindsight: bool | dict[str, Any] = component_setting(
        False, "Replay steps with goals that their episodes achieved (HER): true, or a table of its settings."
    )
    constraints: Mapping[str, float] = _constraints_setting()
    data_share: float = component_setting(
        0.5, "With `data`, the share of each batch that is drawn from it.", above=0, below=1
    )

    def __attrs_post_init__(self) -> None:
        if hindsight_settings(chosen(self, "hindsight")) and chosen(self, "memory"):
            raise SettingError("hindsight", "cannot change the goal that a memory has seen. Unset it, or memory.")
        if chosen(self, "memory") and self.batch_size % self.sequence:
            raise SettingError("sequence", f"is {self.sequence}, but must divide batch_size ({self.batch_size}).")


@attrs.frozen(kw_only=True)
class OnPolicyConfig(NeuralConfig):
    activation: Any = default(NeuralConfig, "activation", "tanh")
    rollout: int = setting(128, "Steps from each copy between updates.", at_least=1)
    bonus: Any = _bonus_setting()
    constraints: Mapping[str, float] = _constraints_setting()


@attrs.frozen(kw_only=True)
class RolloutConfig(OnPolicyConfig):
    gae_lambda: float = setting(
        0.95, "From 0, trusting the critic after one step, to 1, trusting rewards.", at_least=0, at_most=1
    )
    epochs: int = setting(10, "Passes over each rollout.", at_least=1)
    batch_size: int = setting(128, "Steps in each update; at most a whole rollout is used.", at_least=1)
    memory: int | Any = memory_setting(0)
    sequence: int = setting(16, "With memory, the steps that gradients flow back through.", at_least=1)

    def __attrs_post_init__(self) -> None:
        if self.memory and (self.rollout % self.sequence or self.batch_size % self.sequence):
            raise SettingError(
                "sequence",
                f"is {self.sequence}, but must divide rollout ({self.rollout}) and batch_size ({self.batch_size}).",
            )


def teams_setting() -> Any:
    """Return the setting `teams`, which every algorithm for teams has."""
    return setting(
        {}, "How each named team plays, if it is not to learn: frozen, random, or a scripted policy's name or path."
    )


def final_exploration(config: Any) -> dict[str, Any]:
    """Return the changes that make a trained policy begin with the `epsilon` that its schedule ends on."""
    epsilon = getattr(config, "epsilon", None)
    return {"epsilon": epsilon.end} if isinstance(epsilon, Linear) else {}

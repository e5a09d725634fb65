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
    """Return an attrs `field_transformer` that removes the inherited setting `name` from a config."""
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
        "The recurrent layer, for partially observable tasks: the width of a GRU, or gru, lstm, mingru or your own "
        "Cell.",
        at_least=min(width, 1),
        at_most=4096,
    )


def _bonus_setting() -> Any:
    return component_setting(None, "An intrinsic reward that encourages exploration: rnd or your own class.")


def _checked_limits(given: Any) -> Any:
    for key, limit in given.items():
        if isinstance(limit, bool) or not isinstance(limit, numbers.Real) or not math.isfinite(limit):
            raise SettingError(
                f"constraints.{key}", f"is {limit!r}, but it must be a number: the limit on info[{key!r}]."
            )
    return {str(key): float(limit) for key, limit in given.items()}


def _constraints_setting() -> Any:
    help = "Cost limits for constrained RL: a table from keys of `info` to limits on their mean sum per episode."
    return attrs.field(default={}, converter=_checked_limits, metadata={"help": help, "component": True})


@attrs.frozen(kw_only=True)
class NeuralConfig:
    """The settings of every neural algorithm: its discount, networks, optimiser and normalisation."""

    gamma: float = setting(
        0.99,
        "The discount factor. The agent looks about 1 / (1 - gamma) steps ahead. Usually 0.9 to 0.999.",
        at_least=0,
        at_most=1,
    )
    learning_rate: Schedule = setting(3e-4, "The optimiser's learning rate, as a number or a schedule.", at_least=0)
    max_grad_norm: float = setting(
        0.0, "Clip the norm of the gradients to this value. 0 turns clipping off.", at_least=0
    )
    hidden: tuple[int, ...] = setting((64, 64), "The widths of the hidden layers (SB3: net_arch).", at_least=1)
    activation: Any = attrs.field(
        default="relu",
        converter=_activation_name,
        validator=_check_activation,
        metadata={"help": f"The activation function: {', '.join(ACTIVATIONS)} or a Cell class."},
    )
    layer_norm: bool = component_setting(
        False, "Apply layer normalisation to each hidden layer, before its activation."
    )
    network: Any = component_setting(
        None,
        "The encoder that turns an observation into features, as a name or your own Cell (SB3: "
        "features_extractor_class). By default it is chosen from the observation space.",
    )
    optimizer: Any = component_setting("adam", "The optimiser: adam, adamw, rmsprop, sgd, muon or your own class.")
    loss: Any = component_setting(None, "Your own subclass of the algorithm's loss, to use in its place.")
    buffer: Any = component_setting(
        None, "A buffer to use in place of the algorithm's own, as a name or your own class."
    )
    normalize_observations: bool = setting(
        True,
        "Standardise observations, including images, by their running mean and variance (SB3: VecNormalize's "
        "norm_obs).",
    )
    normalize_rewards: bool = setting(
        True, "Rescale rewards and values by running statistics, without clipping (SB3: VecNormalize's norm_reward)."
    )
    clip_rewards: bool = component_setting(
        False, "Clip rewards to [-1, 1] for learning, as is usual on Atari. Logged returns are not clipped."
    )
    channels: Literal["auto", "first", "last", "none"] = setting(
        "auto",
        "Which axis of an image holds its channels. With none, or if auto cannot tell, the observation is flattened.",
    )
    preprocessing: int = setting(
        2,
        "The version of the observation preprocessing. Leave it alone: older runs use 1, and init_from inherits it.",
        at_least=1,
        at_most=2,
    )


@attrs.frozen(kw_only=True)
class StoredConfig(NeuralConfig):
    """The settings of an algorithm that learns from stored transitions, whether replayed or logged."""

    batch_size: int = setting(256, "The number of transitions in each minibatch.", at_least=1)


@attrs.frozen(kw_only=True)
class OffPolicyConfig(StoredConfig):
    """The settings of an algorithm with a replay buffer: its warm-up, update schedule and target networks."""

    buffer_size: int = setting(100_000, "The capacity of the replay buffer, in transitions.", at_least=1)
    learning_starts: int = setting(1000, "The number of warm-up steps to collect before learning starts.", at_least=0)
    warm_up: Literal["random", "policy"] = setting(
        "random", "Whether warm-up steps use random actions or the policy. With init_from, the default is the policy."
    )
    train_every: int = setting(
        1,
        "The number of steps, summed over environment copies, between rounds of updates (SB3: train_freq times "
        "n_envs).",
        at_least=1,
    )
    gradient_steps: int = setting(1, "The number of gradient updates in each round.", at_least=1)
    tau: float = setting(
        0.005, "The Polyak coefficient of target network updates. 1 is a hard update.", above=0, at_most=1
    )


@attrs.frozen(kw_only=True)
class ReplayConfig(OffPolicyConfig):
    """The settings of a `ReplayAlgorithm`. It adds n-step returns, priorities, memory, hindsight and cost limits."""

    n_step: int = setting(
        1,
        "The number of rewards in an n-step return. Higher values propagate sparse rewards faster. Usually 1 to 5.",
        at_least=1,
        at_most=1000,
    )
    prioritized: bool = setting(
        False, "Use prioritized experience replay, which samples transitions with large TD errors more often."
    )
    priority_alpha: float = setting(
        0.6, "The priority exponent: 0 samples uniformly, and 1 in proportion to the TD error.", at_least=0, at_most=1
    )
    priority_beta: Schedule = setting(
        Linear(start=0.4, end=1.0),
        "The importance-sampling exponent of prioritized replay: 0 corrects none of its bias, and 1 all of it.",
        at_least=0,
        at_most=1,
        needs="prioritized",
    )
    memory: int | Any = memory_setting(0)
    sequence: int = component_setting(
        8, "With memory, the length of each replayed sequence. It must divide batch_size.", at_least=1
    )
    burn_in: int = component_setting(
        4, "With memory, the number of steps before each sequence that only warm up the hidden state.", at_least=0
    )
    bonus: Any = _bonus_setting()
    hindsight: bool | dict[str, Any] = component_setting(
        False, "Use hindsight experience replay (HER): true, or a table of its settings."
    )
    constraints: Mapping[str, float] = _constraints_setting()
    data_share: float = component_setting(
        0.5, "With `data`, the fraction of each minibatch that is sampled from the data set.", above=0, below=1
    )

    def __attrs_post_init__(self) -> None:
        if hindsight_settings(chosen(self, "hindsight")) and chosen(self, "memory"):
            raise SettingError(
                "hindsight",
                "cannot be combined with memory, since stored hidden states depend on the original goal. Unset one of "
                "them.",
            )
        if chosen(self, "memory") and self.batch_size % self.sequence:
            raise SettingError("sequence", f"is {self.sequence}, but must divide batch_size ({self.batch_size}).")


@attrs.frozen(kw_only=True)
class OnPolicyConfig(NeuralConfig):
    """The settings of an algorithm that learns from rollouts."""

    activation: Any = default(NeuralConfig, "activation", "tanh")
    rollout: int = setting(
        128, "The number of steps that each environment copy collects per rollout (SB3: n_steps).", at_least=1
    )
    bonus: Any = _bonus_setting()
    constraints: Mapping[str, float] = _constraints_setting()


@attrs.frozen(kw_only=True)
class RolloutConfig(OnPolicyConfig):
    """The settings of a `RolloutAlgorithm`. It adds GAE, epochs, minibatches and memory."""

    gae_lambda: float = setting(
        0.95,
        "The lambda of generalised advantage estimation: 0 gives one-step TD errors, and 1 Monte Carlo returns. "
        "Usually 0.9 to 1.",
        at_least=0,
        at_most=1,
    )
    epochs: int = setting(10, "The number of passes over each rollout (SB3: n_epochs).", at_least=1)
    batch_size: int = setting(128, "The number of steps in each minibatch, up to one whole rollout.", at_least=1)
    memory: int | Any = memory_setting(0)
    sequence: int = setting(
        16,
        "With memory, the number of steps of backpropagation through time. It must divide rollout and batch_size.",
        at_least=1,
    )

    def __attrs_post_init__(self) -> None:
        if self.memory and (self.rollout % self.sequence or self.batch_size % self.sequence):
            raise SettingError(
                "sequence",
                f"is {self.sequence}, but must divide rollout ({self.rollout}) and batch_size ({self.batch_size}).",
            )


def teams_setting() -> Any:
    """Return the setting `teams`, which every algorithm for teams has."""
    return setting(
        {},
        "The teams that should not learn. It maps a team's name to frozen, random, or a scripted policy's name or "
        "import path.",
    )


def final_exploration(config: Any) -> dict[str, Any]:
    """Return the overrides that start `epsilon` at its schedule's final value, for fine-tuning a trained policy."""
    epsilon = getattr(config, "epsilon", None)
    return {"epsilon": epsilon.end} if isinstance(epsilon, Linear) else {}

"""The settings that neural algorithms share. This module does not import MindSpore."""

from typing import Any, Literal

import attrs

from msrl_core import Linear, Schedule, setting

__all__ = ["NeuralConfig", "OffPolicyConfig", "ReplayConfig", "default", "final_exploration", "teams_setting"]


@attrs.frozen(kw_only=True)
class NeuralConfig:
    gamma: float = setting(
        0.99, "Discount per step; the agent looks about 1 / (1 - gamma) steps ahead.", at_least=0, at_most=1
    )
    learning_rate: Schedule = setting(3e-4, "The optimiser's step size, or a schedule of it.", at_least=0)
    max_grad_norm: float = setting(0.0, "Gradients are scaled down to this length; 0 leaves them alone.", at_least=0)
    hidden: tuple[int, ...] = setting((64, 64), "The widths of the hidden layers.", at_least=1)
    activation: Literal["tanh", "relu", "elu"] = setting("relu", "What follows each hidden layer.")
    network: Any = setting(None, "Your own Cell, which turns an observation into features for the hidden layers.")
    normalize_observations: bool = setting(True, "Standardise numbers and pixels by their running mean and variance.")
    normalize_rewards: bool = setting(True, "Learn values in units set by the rewards seen so far. Nothing is clipped.")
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
class OffPolicyConfig(NeuralConfig):
    buffer_size: int = setting(100_000, "Transitions kept for replay.", at_least=1)
    batch_size: int = setting(256, "Transitions in each update.", at_least=1)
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


def teams_setting() -> Any:
    """Return the setting `teams`, which every algorithm for teams has."""
    return setting(
        {}, "How each named team plays, if it is not to learn: frozen, random, or a scripted policy's name or path."
    )


def final_exploration(config: Any) -> dict[str, Any]:
    """Return the changes that make a trained policy begin with the `epsilon` that its schedule ends on."""
    epsilon = getattr(config, "epsilon", None)
    return {"epsilon": epsilon.end} if isinstance(epsilon, Linear) else {}


def default(config: type, name: str, value: Any) -> Any:
    """Return the setting `name` of `config` with another default, keeping its help and range."""
    field = attrs.fields_dict(config)[name]
    return attrs.field(default=value, validator=field.validator, metadata=field.metadata)

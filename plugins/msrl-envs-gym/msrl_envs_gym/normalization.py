"""Moves the work of `NormalizeObservation` and `NormalizeReward` from an environment to the agent.

A wrapper's running statistics belong to one copy, so evaluation, `predict` and export never get them. The agent's are
saved with its weights. The wrappers stay in place, but pass their values through.
"""

import functools
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_envs_gym.layers import Env, layers

_KINDS = {"observations": wrappers.NormalizeObservation, "rewards": wrappers.NormalizeReward}
_LARGE = 4096
"""Values this many times a normalised one stand in for raw ones."""


def normalized(env: Env) -> list[str]:
    """Return which of `observations` and `rewards` a wrapper normalises by running statistics."""
    return [what for what, kind in _KINDS.items() if any(_is_running(layer, kind) for layer in layers(env))]


def bypass(env: Env) -> None:
    """Make those wrappers pass their values through, and with them the wrappers that clip the normalised values."""
    observations = rewards = False
    for layer in reversed(list(layers(env))):
        if _is_running(layer, wrappers.NormalizeObservation):
            layer.observation, observations = functools.partial(np.array, dtype=float), True
        elif _is_running(layer, wrappers.NormalizeReward):
            layer.step, rewards = functools.partial(gymnasium.Wrapper.step, layer), True
        elif rewards and isinstance(layer, gymnasium.RewardWrapper):
            _adapt_reward_wrapper(layer)
        elif observations:
            _adapt_observation_wrapper(layer)


def is_bypassed_clip(layer: Any) -> bool:
    """Return whether `bypass` has left this wrapper with nothing to do."""
    # Not `vars`: once an object has been asked for its dict, Python 3.11 reads all its attributes more slowly.
    return any(getattr(layer, name, None) is _unchanged for name in ("observation", "reward"))


def _is_running(layer: Any, kind: Any) -> bool:
    return isinstance(layer, kind) and layer.update_running_mean


def _adapt_reward_wrapper(layer: Any) -> None:
    def transform(rewards: Array) -> Array:
        return np.array([layer.reward(reward) for reward in rewards.tolist()], float).ravel()

    small = np.array([-0.5, -0.25, 0.25, 0.5])
    usual, large = transform(small), transform(_LARGE * small)
    if np.allclose(np.diff(large), _LARGE * np.diff(usual)) or np.allclose(large, usual):  # indifferent to the scale
        return
    if not np.allclose(usual, small):
        raise _refusal(layer, "NormalizeReward")
    layer.reward = _unchanged


def _adapt_observation_wrapper(layer: Any) -> None:
    """Leave a wrapper that is indifferent to the scale, such as one that stacks, picks or appends values."""
    if type(layer).reset is gymnasium.Wrapper.reset and type(layer).step is gymnasium.Wrapper.step:
        return
    (_, zero), (given, usual), (_, large) = (_probe(layer, scale) for scale in (0, 1, _LARGE))
    if np.allclose(large - zero, _LARGE * (usual - zero), rtol=0.01, atol=1):
        return
    if not (
        isinstance(layer, gymnasium.ObservationWrapper) and given.shape == usual.shape and np.allclose(given, usual)
    ):
        raise _refusal(layer, "NormalizeObservation")
    vars(layer)["observation"] = _unchanged


def _probe(layer: Any, scale: float) -> tuple[Array, Array]:
    """Reset `layer` as if its floats were within `scale` of zero. Return the numbers that went in and came out."""
    inner, given = layer.env, []

    def replace(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: replace(part) for key, part in value.items()}
        if isinstance(value, tuple):
            return tuple(map(replace, value))
        if np.asarray(value).dtype.kind == "f":
            value = np.float32(scale) * np.linspace(-0.5, 0.5, np.size(value), dtype="f").reshape(np.shape(value))
        given.append(_numbers(value))
        return value

    layer.env = wrappers.TransformObservation(inner, replace, None)
    try:
        observation, _ = layer.reset(seed=0)
    finally:
        layer.env = inner
    return np.concatenate(given), _numbers(observation)


def _numbers(value: Any) -> Array:
    if isinstance(value, dict | tuple):
        return np.concatenate([_numbers(part) for part in (value.values() if isinstance(value, dict) else value)])
    return np.zeros(0) if isinstance(value, str) else np.ravel(value).astype(float)


def _unchanged(value: Any) -> Any:
    return value


def _refusal(layer: Any, normalizer: str) -> InputError:
    return InputError(
        f"{type(layer).__name__} computes with the values of {normalizer}, whose statistics would not be saved with "
        f"the agent. Remove {normalizer}, since algorithms normalise for themselves, or put it after that wrapper."
    )

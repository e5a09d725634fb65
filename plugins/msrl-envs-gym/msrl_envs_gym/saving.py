"""Saves and restores a Gymnasium environment, layer by layer, as named arrays."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import wrappers
from gymnasium.wrappers.utils import RunningMeanStd

from msrl_core import InputError
from msrl_core.state import State, pack, restore, save, section, unpack
from msrl_envs_gym.layers import CopyObservation, Env, layers
from msrl_envs_gym.masks import MaskTap
from msrl_envs_gym.normalization import is_bypassed_clip

_STATELESS = """
    AddRenderObservation AddWhiteNoise ClipAction ClipReward DiscretizeAction DiscretizeObservation DtypeObservation
    FilterObservation FlattenObservation GrayscaleObservation ObstructView OrderEnforcing PassiveEnvChecker RepeatAction
    RescaleAction RescaleObservation ReshapeObservation ResizeObservation
"""
_STATEFUL = {
    "Autoreset": "autoreset",
    "DelayObservation": "observation_queue",
    "FrameStackObservation": "obs_queue",
    "MaxAndSkipObservation": "_obs_buffer",
    "NormalizeObservation": "obs_rms",
    "NormalizeReward": "return_rms discounted_reward",
    "RecordEpisodeStatistics": "episode_count episode_returns episode_lengths time_queue return_queue length_queue",
    "StickyAction": "last_action is_sticky_actions num_repeats repeats_taken",
    "TimeAwareObservation": "timesteps",
}
_ATTRIBUTES: dict[type, list[str]] = {CopyObservation: [], MaskTap: [], wrappers.TimeLimit: []} | {
    getattr(wrappers, name): attributes.split()
    for name, attributes in (dict.fromkeys(_STATELESS.split(), "") | _STATEFUL).items()
    if name in wrappers.__all__  # Older versions lack some.
}
"""The attributes in which each known wrapper keeps its state."""


def is_restorable(env: Env) -> bool:
    """Return whether each layer saves itself or is a known wrapper."""
    return all(type(layer) in _ATTRIBUTES or _saves_itself(layer) or is_bypassed_clip(layer) for layer in layers(env))


def save_layers(env: Env) -> State:
    """Return the generator `np_random`, the state of known wrappers, and what each layer's `save_state` gives."""
    state = save({"random": env.unwrapped.np_random})
    for depth, layer in enumerate(layers(env)):
        if _saves_itself(layer):
            state |= {f"{depth}/{key}": _plain(layer, key, value) for key, value in layer.save_state().items()}
        elif isinstance(layer, wrappers.TimeLimit):
            state[f"{depth}/elapsed"] = np.array(layer._elapsed_steps or 0)
        elif kept := {name: vars(layer)[name] for name in _ATTRIBUTES.get(type(layer), ()) if name in vars(layer)}:
            state[f"{depth}/attributes"] = pack(_to_json(kept))
    return state


def restore_layers(env: Env, state: State) -> None:
    """Take back what `save_layers` gave. A single number returns as Python's, not as an array."""
    for depth, layer in enumerate(_in_saved_order(env, state)):
        saved = section(state, str(depth))
        if _saves_itself(layer):
            layer.restore_state({key: value.copy() if value.ndim else value.item() for key, value in saved.items()})
        elif isinstance(layer, wrappers.TimeLimit):
            elapsed = np.array(0)
            restore({f"{depth}/elapsed": elapsed}, state)
            layer._elapsed_steps = elapsed.item()
        elif "attributes" in saved:
            vars(layer).update(_from_json(unpack(saved["attributes"])))
    restore({"random": env.unwrapped.np_random}, state)


def _in_saved_order(env: Env, state: State) -> list[Any]:
    """Version 0.1.0 put an ID's time limit outside its `additional_wrappers`."""
    chain = list(layers(env))
    limits = [depth for depth, layer in enumerate(chain) if isinstance(layer, wrappers.TimeLimit)]
    clocks = [depth for depth in range(len(chain)) if section(state, str(depth)).keys() == {"elapsed"}]
    if (moved := set(limits) - set(clocks)) and (vacant := set(clocks) - set(limits)):
        chain.insert(min(vacant), chain.pop(max(moved)))
    return chain


def _to_json(value: Any) -> list[Any]:
    """Return a wrapper's attribute as its kind and plain data."""
    if isinstance(value, np.ndarray | np.generic):
        return ["array" if isinstance(value, np.ndarray) else "scalar", value.tolist(), value.dtype.str]
    if isinstance(value, RunningMeanStd):
        return ["statistics", _to_json(vars(value))]
    if isinstance(value, Mapping):
        return ["dict", [[key, _to_json(member)] for key, member in value.items()]]
    if isinstance(value, deque):
        return ["deque", list(map(_to_json, value)), value.maxlen]
    if isinstance(value, tuple | list):
        return ["tuple" if isinstance(value, tuple) else "list", list(map(_to_json, value))]
    return ["plain", value]


def _from_json(data: list[Any]) -> Any:
    match data:
        case ["array", values, dtype]:
            return np.array(values, dtype)
        case ["scalar", value, dtype]:
            return np.array(value, dtype)[()]
        case ["statistics", moments]:
            statistics = RunningMeanStd()
            vars(statistics).update(_from_json(moments))
            return statistics
        case ["dict", items]:
            return {key: _from_json(member) for key, member in items}
        case ["deque", members, length]:
            return deque(map(_from_json, members), length)
        case ["tuple" | "list" as kind, members]:
            return (tuple if kind == "tuple" else list)(map(_from_json, members))
    return data[1]


def _saves_itself(layer: Any) -> bool:
    return all(callable(getattr(layer, name, None)) for name in ("save_state", "restore_state"))


def _plain(layer: Any, key: str, value: Any) -> Any:
    try:
        array = np.array(value)
    except ValueError:  # ragged
        array = np.array(None)
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"{type(layer).__name__}.save_state gave {value!r:.200} as {key!r}. Give only numbers and arrays of them."
        )
    return array

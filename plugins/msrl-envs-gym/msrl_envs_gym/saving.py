"""Saves and restores a Gymnasium environment, layer by layer, as named arrays."""

from typing import Any

import numpy as np
from gymnasium import wrappers

from msrl_core import InputError
from msrl_core.state import State, restore, save, section
from msrl_envs_gym.layers import Env, layers
from msrl_envs_gym.masks import MaskTap

_UNDERSTOOD = {
    MaskTap,
    wrappers.ClipAction,
    wrappers.ClipReward,
    wrappers.DtypeObservation,
    wrappers.FilterObservation,
    wrappers.FlattenObservation,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RescaleAction,
    wrappers.RescaleObservation,
    wrappers.ReshapeObservation,
    wrappers.TimeLimit,
}


def is_restorable(env: Env) -> bool:
    """Return whether each layer saves itself, has no state, or is a time limit."""
    return all(type(layer) in _UNDERSTOOD or _saves_itself(layer) for layer in layers(env))


def save_layers(env: Env) -> State:
    """Return the generator `np_random`, the clocks of time limits, and what each layer's `save_state` gives."""
    state = save({"random": env.unwrapped.np_random})
    for depth, layer in enumerate(layers(env)):
        if _saves_itself(layer):
            state |= {f"{depth}/{key}": _plain(layer, key, value) for key, value in layer.save_state().items()}
        elif isinstance(layer, wrappers.TimeLimit):
            state[f"{depth}/elapsed"] = np.array(layer._elapsed_steps or 0)
    return state


def restore_layers(env: Env, state: State) -> None:
    """Take back what `save_layers` gave. A single number returns as Python's, not as an array."""
    for depth, layer in enumerate(layers(env)):
        saved = section(state, str(depth))
        if _saves_itself(layer):
            layer.restore_state({key: value.copy() if value.ndim else value.item() for key, value in saved.items()})
        elif isinstance(layer, wrappers.TimeLimit):
            elapsed = np.array(0)
            restore({f"{depth}/elapsed": elapsed}, state)
            layer._elapsed_steps = elapsed.item()
    restore({"random": env.unwrapped.np_random}, state)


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

"""Saving and restoring as named arrays: the one form in which any part reaches a checkpoint."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_core.arrays import Array, as_array
from msrl_core.errors import InputError

State = dict[str, Array]


class Stateful:
    """A part that a checkpoint must hold.

    Most subclasses list their parts in `state_parts`. One whose state changes size overrides `save_state` and
    `restore_state` instead.
    """

    def state_parts(self) -> Mapping[str, Any]:
        """Name the live parts that hold this object's state, in any form that `save` accepts."""
        return {}

    def save_state(self) -> State:
        """Return the state as named arrays. They may be live memory: copy them to keep them."""
        return save(self.state_parts())

    def restore_state(self, state: State) -> None:
        """Take back what `save_state` gave, writing in place so that bound calls stay valid."""
        restore(self.state_parts(), state)


def save(parts: Mapping[str, Any]) -> State:
    """Flatten `parts` to arrays named `part/inner`.

    A part is an array, a Parameter, a Cell, a NumPy generator, an object with `save_state`, a mapping of
    parts, or None.
    """
    state = {}
    for name, part in parts.items():
        if isinstance(part, np.random.Generator):
            state[name] = pack(part.bit_generator.state)
        elif _is_array(part):
            state[name] = as_array(part)
        elif part is not None:
            inner = part.save_state() if hasattr(part, "save_state") else save(_members(part))
            state |= {f"{name}/{key}": value for key, value in inner.items()}
    return state


def restore(parts: Mapping[str, Any], state: State) -> None:
    """Write `state`, as `save` gave it, into `parts` in place."""
    for name, part in parts.items():
        if isinstance(part, np.random.Generator):
            part.bit_generator.state = unpack(_saved(state, name))
        elif _is_array(part):
            target, saved = as_array(part), _saved(state, name)
            if saved.shape != target.shape:
                raise InputError(
                    f"The saved {name!r} has shape {saved.shape}, but {target.shape} is needed. "
                    "Use the settings and spaces that it was saved with."
                )
            target[...] = saved
        elif hasattr(part, "restore_state"):
            part.restore_state(section(state, name))
        elif part is not None:
            restore({f"{name}/{key}": member for key, member in _members(part).items()}, state)


def section(state: State, name: str) -> State:
    """Return the arrays saved under the part `name`."""
    prefix = f"{name}/"
    return {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}


def pack(data: Any) -> Array:
    """Return plain JSON data as an array, for state that is not numeric."""
    return np.frombuffer(json.dumps(data).encode(), np.uint8)


def unpack(array: Array) -> Any:
    """Return the data that `pack` was given."""
    return json.loads(array.tobytes())


def _is_array(part: Any) -> bool:
    return isinstance(part, np.ndarray) or hasattr(part, "asnumpy")


def _members(part: Any) -> Mapping[str, Any]:
    if isinstance(part, Mapping):
        return part
    if not hasattr(part, "parameters_and_names"):
        raise TypeError(f"Cannot save a {type(part).__name__}: give it `save_state` and `restore_state`.")
    # Attribute paths, unlike `Parameter.name`, do not change when a Cell is nested in another.
    return dict(part.parameters_and_names())


def _saved(state: State, name: str) -> Array:
    if name not in state:
        raise InputError(f"The saved state has no {name!r}. Use the settings that it was saved with.")
    return state[name]

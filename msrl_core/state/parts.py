"""Saving and restoring as named arrays: the one form in which any part reaches a checkpoint."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_core.arrays import Array, as_array, is_cell, is_parameter, is_tensor
from msrl_core.errors import InputError
from msrl_core.state.generators import GENERATORS, generator_state, set_generator_state

State = dict[str, Array]


class Stateful:
    """The base class of objects whose state is saved in checkpoints.

    Most subclasses list their parts in `state_parts`. One whose state changes size overrides `save_state` and
    `restore_state` instead. Beside an environment, a user's part need do neither: the `StateTracker` finds the rest.
    """

    def state_parts(self) -> Mapping[str, Any]:
        """Return the objects that hold this one's state, by name, in any form that `save` accepts."""
        return {}

    def save_state(self) -> State:
        """Return the state as named arrays. They may be live memory: copy them to keep them."""
        return save(self.state_parts())

    def restore_state(self, state: State) -> None:
        """Restore what `save_state` returned, in place, so that bound calls stay valid."""
        restore(self.state_parts(), state)


def save(parts: Mapping[str, Any]) -> State:
    """Flatten `parts` to arrays named `part/inner`.

    A part is an array, a Tensor, a Cell, a random generator, an object with `save_state`, a mapping, list or tuple of
    parts, or None.
    """
    state = {}
    for name, part in parts.items():
        if isinstance(part, GENERATORS):
            state[name] = pack(generator_state(part))
        elif _is_array(part):
            state[name] = storable(as_array(part)) if _is_buffer(part) else as_array(part)
        elif part is not None:
            inner = part.save_state() if hasattr(part, "save_state") else save(_members(part))
            state |= {f"{name}/{key}": value for key, value in inner.items()}
    return state


def restore(parts: Mapping[str, Any], state: State) -> None:
    """Write `state`, as `save` gave it, into `parts` in place."""
    for name, part in parts.items():
        if isinstance(part, GENERATORS):
            set_generator_state(part, unpack(_saved(state, name)))
        elif _is_array(part):
            if name in state or not (_is_buffer(part) or getattr(part, "is_adopted", False)):  # older runs lack these
                _write(name, part, _saved(state, name))
        elif hasattr(part, "restore_state"):
            part.restore_state(section(state, name))
        elif part is not None:
            restore({f"{name}/{key}": member for key, member in _members(part).items()}, state)


def cell_parts(cell: Any) -> dict[str, Any]:
    """Return a Cell's Parameters and buffers by attribute path, since nesting changes `Parameter.name`."""
    return {**dict(cell.parameters_and_names()), **dict(cell.named_buffers())}


def storable(array: Array) -> Array:
    """Return `array`, or its raw bytes if a checkpoint would refuse its dtype or its infinite values."""
    if array.dtype.kind in "biu" or (array.dtype.kind == "f" and np.isfinite(array).all()):
        return array
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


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


def _is_buffer(part: Any) -> bool:
    return is_tensor(part) and not is_parameter(part)


def _members(part: Any) -> Mapping[str, Any]:
    if isinstance(part, Mapping):
        return part
    if isinstance(part, list | tuple):
        return dict(zip(getattr(part, "_fields", map(str, range(len(part)))), part, strict=True))
    if not is_cell(part):
        raise TypeError(f"Cannot save a {type(part).__name__}: give it `save_state` and `restore_state`.")
    return cell_parts(part)


def _write(name: str, part: Any, saved: Array) -> None:
    target = as_array(part)
    if saved.dtype == np.uint8 != target.dtype and saved.shape == (target.nbytes,):  # from `storable`
        saved = saved.view(target.dtype).reshape(target.shape)
    if saved.shape != target.shape:
        raise InputError(
            f"The saved {name!r} has shape {saved.shape}, but {target.shape} is needed. "
            "Use the settings and spaces that it was saved with."
        )
    target[...] = saved
    if is_tensor(part) and as_array(part).ctypes.data != target.ctypes.data:  # a strided view gives out copies
        part.assign_value(type(part).from_numpy(target))


def _saved(state: State, name: str) -> Array:
    if name not in state:
        raise InputError(f"The saved state has no {name!r}. Use the settings that it was saved with.")
    return state[name]

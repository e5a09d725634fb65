"""The contract of a batch: copies of an environment that step together, in arrays that are allocated once."""

import contextlib
import math
import operator
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from msrl_core.arrays import Array, zeros
from msrl_core.environment.base import Environment, Step
from msrl_core.environment.space import BaseSpace, Space, packed
from msrl_core.errors import InputError, explain_failures
from msrl_core.system.memory import require_memory

_CACHE_LINE = 64


class BatchedEnvironment(Environment):
    """A vectorised environment of `number` copies, built as `cls(params, number)`. Copies reset automatically.

    A subclass sets the spaces of one copy, calls `super().__init__(number)`, and writes `restart` and
    `advance`. Both write into `result`, whose arrays are allocated once and are valid until the next step.
    Collection writes into `action` and calls `advance`, so a compiled environment can set `self.advance` to a
    bound kernel. Dict and Tuple actions are packed there, and `action_space.unpack(self.action)` gives their parts.
    """

    action_space: Space
    failed: bool = False
    """Whether a step or a reset has failed. Training then saves and stops, without counting that step."""
    _was_restorable = False

    def __init__(self, number: int) -> None:
        if number < 1:
            raise InputError(f"A batch cannot have {number} copies. Ask for at least 1.")
        self.action_space = packed(self.action_space)
        dtype = "int32" if self.action_space.is_discrete else "float32"
        if self.action_space.np_dtype != dtype:
            raise InputError(f"The action space is {self.action_space}. Declare it with np.{dtype}.")
        self.number = number
        self._batch_memory = zeros(batch_bytes(self, number), np.uint8)
        self.action, self.result = batch_arrays(self, number, self._batch_memory)

    def restart(self) -> None:
        """Begin an episode in every copy, writing `state`, `mask` and `global_state` into `result`."""
        raise NotImplementedError

    def advance(self) -> Any:
        """Step every copy with `self.action`, without validating it, and write into `result`."""
        raise NotImplementedError

    def seed_groups(self, seed: int, size: int) -> bool:
        """Give each group of `size` adjacent copies the same random numbers. Return whether it is supported."""
        return False

    def render_final(self) -> Array | None:
        """If copy 0 is `done`, return the last frame of its episode, or None if that is not available."""
        return None

    def fail(self) -> None:
        """Mark the batch as `failed`, and not `restorable` until it is reset."""
        if not self.failed:
            self.failed, self._was_restorable, self.restorable = True, self.restorable, False

    @contextlib.contextmanager
    def marking_failure(self) -> Iterator[None]:
        """Return a context that marks the batch as `failed` on an exception, so that training can still save."""
        try:
            with explain_failures():
                yield
        except BaseException:
            self.fail()
            raise

    def recover(self) -> None:
        """Undo `fail`, after every copy has been reset."""
        if self.failed:
            self.failed, self.restorable = False, self.restorable or self._was_restorable

    def reset(self) -> Any:
        """Begin an episode in every copy and return a copy of the states."""
        self.restart()
        return detached(self.result.state)

    def step(self, action: Any) -> Step:
        """Validate and take one action for each copy, and return a new `Step` that later steps do not overwrite."""
        actions, space = self.action_space.pack(action), self.action_space
        if actions.shape not in (self.action.shape, (*self.action.shape, 1)):
            raise InputError(f"Actions have shape {actions.shape}. Give one for each copy: {self.action.shape}.")
        actions = actions.reshape(self.action.shape)
        if actions.dtype.kind not in "biuf" or not np.isfinite(actions).all():
            raise InputError(f"The actions {actions} are not all finite numbers. Give values in {space}.")
        categories, chosen = space.categories, actions[..., : len(space.sizes)] if space.is_mixed else actions
        if categories and not np.all((chosen >= categories.low) & (chosen < categories.high) & (chosen % 1 == 0)):
            raise InputError(f"The actions {actions} are not all in {space}, whose `high` is exclusive.")
        self.action[...] = actions
        self.advance()
        step = Step(*map(detached, _STEP_FIELDS(self.result)))
        step.info = step.info if type(step.info) is list else detached(list(step.info))
        return step

    def state_parts(self) -> Mapping[str, Any]:
        """Return the current observations and masks by name. A subclass adds the state of its copies."""
        return {
            "state": {str(i): leaf for i, leaf in enumerate(self.observation_space.leaves(self.result.state))},
            "mask": self.result.mask,
            "global_state": self.result.global_state,
        }


_STEP_FIELDS = operator.attrgetter(*attrs.fields_dict(Step))


def detached(value: Any) -> Any:
    """Copy the arrays and containers in `value`, which an environment may reuse."""
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, dict):
        return {key: detached(member) for key, member in value.items()}
    if type(value) in (list, tuple):
        return type(value)([{} if type(member) is dict and not member else detached(member) for member in value])
    return value


def batch_bytes(env: Environment, number: int) -> int:
    """Return the memory that `batch_arrays` needs, if the machine has that much."""
    size = sum(_padded(leaf, number) for space in _batch_spaces(env).values() for leaf in space.leaf_spaces)
    require_memory(size, f"Stepping {number:,} copies of the environment", "Lower env.number.")
    return size


def batch_arrays(env: Environment, number: int, memory: Array) -> tuple[Array, Step]:
    """Lay out the actions and the result of `number` copies in the bytes `memory`, so that one move copies them all."""
    start = 0

    def carve(leaf: Space) -> Array:
        nonlocal start
        array: Array = np.ndarray((number, *leaf.shape), leaf.np_dtype, memory.data, start)
        start += _padded(leaf, number)
        return array

    arrays = {name: space.assemble(map(carve, space.leaf_spaces)) for name, space in _batch_spaces(env).items()}
    return arrays.pop("action"), Step(**arrays, info=[{} for _ in range(number)])


def _batch_spaces(env: Environment) -> dict[str, BaseSpace]:
    seen = {"state": env.observation_space, "mask": env.mask_space, "global_state": env.global_state_space}
    spaces = {"action": env.action_space, "reward": env.reward_space, **seen}
    spaces |= dict.fromkeys(("done", "truncated", "terminated"), Environment.done_space)
    spaces |= {f"final_{name}": space for name, space in seen.items()}
    return {name: space for name, space in spaces.items() if space is not None}


def _padded(leaf: Space, number: int) -> int:
    return -(-number * math.prod(leaf.shape) * leaf.np_dtype.itemsize // _CACHE_LINE) * _CACHE_LINE

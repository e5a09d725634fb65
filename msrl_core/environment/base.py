"""The environment contract: an author writes either one copy, or a batch of them."""

import contextlib
import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import attrs
import numpy as np

from msrl_core.arrays import Array, as_array, zeros
from msrl_core.environment.params import copy_seed
from msrl_core.environment.randomness import reseed_generators
from msrl_core.environment.space import BaseSpace, Space, space_from_json
from msrl_core.errors import InputError
from msrl_core.failures import explain_failures
from msrl_core.memory import require_memory
from msrl_core.state import Stateful

_CACHE_LINE = 64


@attrs.frozen
class Spaces:
    """All that an algorithm needs to know of an environment. A team's agents are the `batch_shape`."""

    observation: BaseSpace
    action: Space
    reward: Space = attrs.Factory(lambda: Space((), np.float32))
    mask: Space | None = None
    global_state: Space | None = None
    teams: Mapping[str, tuple[int, ...]] = attrs.Factory(dict)
    episode_limit: int | None = None

    def to_json(self) -> dict[str, Any]:
        """Return plain data for `from_json`."""
        fields = attrs.asdict(self, recurse=False).items()
        spaces = {name: space.to_json() for name, space in fields if isinstance(space, BaseSpace)}
        teams = {name: list(agents) for name, agents in self.teams.items()}
        return {**spaces, "teams": teams, "episode_limit": self.episode_limit}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Spaces":
        """Return the spaces whose `to_json` gave `data`."""
        teams = {name: tuple(agents) for name, agents in data["teams"].items()}
        spaces = {name: space_from_json(data[name]) for name in data.keys() - {"teams", "episode_limit"}}
        return cls(**spaces, teams=teams, episode_limit=data["episode_limit"])


@attrs.define(eq=False)
class Step:
    """The result of a step. It unpacks as `state, reward, done`; the rest goes by name.

    One copy fills in the first five fields at most. A batch fills in all that apply, with a leading axis for
    its copies. Where a copy in a batch is `done` it has already been reset: `state`, `mask` and
    `global_state` begin the next episode, and the `final_` fields end this one. Elsewhere those are stale.

    Attributes:
        done: The episode is over, for either reason.
        truncated: A limit cut the episode short, so its future still has value. In a batch it is never set
            together with `terminated`: a task that ends on its last allowed step has terminated.
        terminated: The task itself ended. By default, done and not truncated.
        info: A dict; in a batch one for each copy, from the step just taken and never from a reset.
    """

    state: Any
    reward: Any
    done: Any
    truncated: Any = False
    info: Any = attrs.Factory(dict)
    terminated: Any = attrs.Factory(lambda step: step.done and not step.truncated, takes_self=True)
    mask: Any = None
    global_state: Any = None
    final_state: Any = None
    final_mask: Any = None
    final_global_state: Any = None

    def __iter__(self) -> Iterator[Any]:
        return iter((self.state, self.reward, self.done))

    def __getitem__(self, index: int) -> Any:
        return (self.state, self.reward, self.done)[index]


class Environment(Stateful):
    """One copy of a task, built as `cls(params, env_id)`. It never resets itself.

    `params` holds `name`, `seed` and the environment's own settings. A subclass sets `observation_space` and
    `action_space` and writes `reset` and `step`. Actions are int32 if discrete, otherwise float32.
    """

    observation_space: BaseSpace
    action_space: Space
    reward_space: Space = Space((), np.float32)
    done_space: Space = Space((), np.bool_)
    mask_space: Space | None = None
    """Booleans, one for each category of each action feature, in order; None if every action is legal."""
    global_state_space: Space | None = None
    """What a central critic may see of a team's task; None if there is no such view."""
    teams: Mapping[str, tuple[int, ...]] = {}
    """The indices of each team's agents, by its name. Empty if all agents are on one side."""
    restorable: bool = False
    """Whether `save_state` holds everything, so that after `restore_state` the episode goes on exactly."""
    render_settings: ClassVar[Mapping[str, Any]] = {}
    """Settings that it must be built with for `render` to work, if that has a cost that training should not pay."""
    uses_global_random: bool = True
    """Whether it may draw from `np.random` or `random`. If so, each copy is given its own seeded state of them."""
    _copy_index: int | None = None

    @property
    def spaces(self) -> Spaces:
        """The spaces of one copy."""
        return Spaces(
            self.observation_space,
            self.action_space,
            self.reward_space,
            self.mask_space,
            self.global_state_space,
            self.teams,
            self.config.get("episode_limit"),
        )

    @property
    def config(self) -> Mapping[str, Any]:
        """Facts about the task, such as `episode_limit`, `render_fps`, and `grid` (rows, columns) for a grid world."""
        return {}

    def reset(self) -> Any:
        """Begin an episode and return its first state."""
        raise NotImplementedError

    def step(self, action: Any) -> Step | Sequence[Any]:
        """Take `action`. Return a `Step`, or `(state, reward, done)` if no episode is ever cut short."""
        raise NotImplementedError

    def action_mask(self) -> Array:
        """Return which actions are legal now. Needed only with a `mask_space`."""
        raise NotImplementedError

    def global_state(self) -> Array:
        """Return the global state now. Needed only with a `global_state_space`."""
        raise NotImplementedError

    def seed(self, seed: int) -> None:
        """Make the episodes from the next `reset` on those of a new environment built with `seed`.

        A copy keeps its `env_id`, so it draws from `copy_seed(seed, env_id)`. By default the generators that it holds
        are seeded with that.
        """
        reseed_generators(self, copy_seed(seed, self._copy_index or 0))

    def render(self) -> Array:
        """Return a picture of the present moment, of copy 0 in a batch, as uint8 `[height, width, 3]`."""
        raise InputError(f"{type(self).__name__} does not render. Give it a `render` that returns an RGB frame.")

    def faults(self) -> Iterable[str]:
        """Tell `msrl check` what was wrong in the last step, if the converted result does not show it."""
        return ()

    def close(self) -> None:
        """Release whatever the environment holds."""


class BatchedEnvironment(Environment):
    """`number` copies that step together, built as `cls(params, number)`. A copy resets as it finishes.

    A subclass sets the spaces of one copy, calls `super().__init__(number)`, and writes `restart` and
    `advance`. Both write into `result`, whose arrays are allocated once and are valid until the next step.
    Collection writes into `action` and calls `advance`, so a compiled environment can set `self.advance` to a
    bound kernel.
    """

    failed: bool = False
    """Whether a step or a reset has failed, and has not been counted. Training then saves and stops."""
    _was_restorable = False

    def __init__(self, number: int) -> None:
        if number < 1:
            raise InputError(f"A batch cannot have {number} copies. Ask for at least 1.")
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
        """Take `self.action`, which is taken to be valid, and write into `result`."""
        raise NotImplementedError

    def render_final(self) -> Array | None:
        """Where copy 0 is `done`, return the picture that ended its episode, or None if it is not known."""
        return None

    def fail(self) -> None:
        """Mark the batch as `failed`, and not `restorable` until it is reset."""
        if not self.failed:
            self.failed, self._was_restorable, self.restorable = True, self.restorable, False

    @contextlib.contextmanager
    def noting_failure(self) -> Iterator[None]:
        """Let training save before it stops, if the block raises."""
        try:
            with explain_failures():
                yield
        except BaseException:
            self.fail()
            raise

    def recover(self) -> None:
        """Take back `fail`, once every copy has been reset."""
        if self.failed:
            self.failed, self.restorable = False, self.restorable or self._was_restorable

    def reset(self) -> Any:
        """Begin an episode in every copy and return a copy of the states."""
        self.restart()
        return detached(self.result.state)

    def step(self, action: Any) -> Step:
        """Check and take one action for each copy. Unlike `result`, what it returns is the caller's to keep."""
        actions, space = as_array(action), self.action_space
        if actions.shape not in (self.action.shape, (*self.action.shape, 1)):
            raise InputError(f"Actions have shape {actions.shape}. Give one for each copy: {self.action.shape}.")
        actions = actions.reshape(self.action.shape)
        if actions.dtype.kind not in "biuf" or not np.isfinite(actions).all():
            raise InputError(f"The actions {actions} are not all finite numbers. Give values in {space}.")
        if space.is_discrete and not np.all((actions >= space.low) & (actions < space.high) & (actions % 1 == 0)):
            raise InputError(f"The actions {actions} are not all in {space}, whose `high` is exclusive.")
        self.action[...] = actions
        self.advance()
        return Step(*map(detached, _STEP_FIELDS(self.result)))

    def state_parts(self) -> Mapping[str, Any]:
        """What a policy sees next. A subclass adds what drives its copies."""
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

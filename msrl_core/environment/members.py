"""Steps single environments one after another, each into its row of a batch."""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from msrl_core.arrays import Array, zeros
from msrl_core.environment.base import Environment, Spaces, Step
from msrl_core.environment.batch import BatchedEnvironment, batch_arrays, detached
from msrl_core.environment.rows import Writer, conform, row_writer
from msrl_core.environment.space import packed
from msrl_core.errors import InputError
from msrl_core.state import Stateful

__all__ = ["Description", "Members"]


class Description(NamedTuple):
    """The spaces and properties of one environment of a batch, which may be in another process."""

    spaces: Spaces
    config: Mapping[str, Any]
    restorable: bool


class Members(Stateful):
    """The single environments of a batch that one process steps and resets. They fill the rows from `first` on."""

    def __init__(self, envs: list[Environment], first: int = 0) -> None:
        self.envs, self.first = envs, first
        self._any_done = self._watched = False
        self._final_frame: Array | None = None

    def describe(self) -> list[Description]:
        """Check and describe each member."""
        check_members(self.envs, self.first)
        for row, env in enumerate(self.envs, self.first):
            env._copy_index = row if env._copy_index is None else env._copy_index
        return [Description(env.spaces, dict(env.config), env.restorable) for env in self.envs]

    def allocate(self, number: int, size: int) -> Array:
        """Allocate and return `size` bytes for the actions and results of a batch of `number` copies."""
        memory = zeros(size, np.uint8)
        self.attach(number, memory)
        return memory

    def attach(self, number: int, memory: Array) -> None:
        """Like `allocate`, but use the existing `memory`."""
        like = self._like = adopt_spaces(Environment(), self.envs[0].spaces)
        action, result = batch_arrays(like, number, memory)
        self._result, rows = result, slice(self.first, self.first + len(self.envs))
        self._flags = result.done[rows], result.terminated[rows], result.truncated[rows]
        self._write_state = self._observers(result.state, result.mask, result.global_state)
        self._write_final = self._observers(result.final_state, result.final_mask, result.final_global_state)
        self._infos, self._members = list[Any]([None] * len(self.envs)), []
        for i, env in enumerate(self.envs):
            writers = self._write_state[i], row_writer(like.reward_space, result.reward, rows.start + i, "reward")
            self._members.append((i, env.bind_step(*writers, functools.partial(self._infos.__setitem__, i)), *writers))
        self._take_actions = functools.partial(like.action_space.unpack_rows, action[rows])

    def restart(self) -> None:
        """Reset every member."""
        for env, write_state in zip(self.envs, self._write_state, strict=True):
            write_state(env.reset())
        self._clear_ends()

    def advance(self) -> list[Any]:
        """Step every member, and return their infos."""
        if self._any_done:
            self._clear_ends()
        actions, infos = self._take_actions(), self._infos
        for i, take, write_state, write_reward in self._members:
            if (step := take(actions[i])) is ...:
                continue
            if not isinstance(step, Step):
                step = _as_step(step)
            write_reward(step.reward)
            if step.done is False and step.truncated is False and step.terminated is False:
                infos[i] = step.info
                write_state(step.state)
            else:
                infos[i] = self._store_ending(i, step)
        return infos

    def seed_each(self, seeds: Sequence[Any]) -> None:
        """Seed each member, given a seed for every row of the batch."""
        for env, seed in zip(self.envs, seeds[self.first :], strict=False):
            reseed = env.seed if callable(env.seed) else functools.partial(type(env).seed, env)  # some store a number
            reseed(seed)

    def set_attr(self, name: str, value: Any) -> None:
        for env in self.envs:
            env.set_attr(name, detached(value))

    def render(self) -> Array:
        self._watched = True
        return self.envs[0].render()

    def render_final(self) -> Array | None:
        return self._final_frame

    def faults(self) -> list[str]:
        return [fault for env in self.envs for fault in env.faults()]

    def map_method(self, name: str, *columns: Sequence[Any]) -> list[Any] | None:
        return self.envs[0].map_method(name, *columns)

    def close(self) -> None:
        with contextlib.ExitStack() as stack:  # One member's failure must not leave the others open.
            for env in self.envs:
                stack.callback(env.close)

    def state_parts(self) -> Mapping[str, Any]:
        return {str(row): env for row, env in enumerate(self.envs, self.first)}

    def _observers(self, states: Any, masks: Array | None, global_states: Array | None) -> list[Writer]:
        """Return for each member a function that stores a state, with the mask and global state that go with it."""

        def observer(i: int, env: Environment) -> Writer:
            write_state = row_writer(self._like.observation_space, states, i, "observation")
            extras = [
                (read, row_writer(space, batch, i, what))
                for read, space, batch, what in (
                    (env.action_mask, self._like.mask_space, masks, "action mask"),
                    (env.global_state, self._like.global_state_space, global_states, "global state"),
                )
                if space is not None
            ]

            def write_all(state: Any) -> None:
                write_state(state)
                for read, write in extras:
                    write(read())

            return write_all if extras else write_state

        return [observer(i, env) for i, env in enumerate(self.envs, self.first)]

    def _store_ending(self, i: int, step: Step) -> Any:
        """Store a step that may have ended member `i`'s episode, and begin the next one if so. Return its info."""
        result, row = self._result, self.first + i
        if not (_flag(step.done) or _flag(step.truncated)):
            if _flag(step.terminated):
                result.terminated[row] = self._any_done = True
            self._write_state[i](step.state)
            return step.info
        terminated = _flag(step.terminated) or not _flag(step.truncated)
        result.done[row], result.terminated[row], result.truncated[row] = True, terminated, not terminated
        self._any_done = True
        self._write_final[i](step.state)
        if result.final_mask is not None:
            # A target takes its maximum over the final mask, which must therefore never be empty.
            final, actions = result.final_mask[row], self._like.action_space
            final |= np.repeat(~np.logical_or.reduceat(final, actions.starts, axis=-1), actions.sizes, axis=-1)
        info = detached(step.info)
        if self._watched and i == 0:
            self._final_frame = detached(self.envs[0].render())
        self._write_state[i](self.envs[i].reset())
        return info

    def _clear_ends(self) -> None:
        for flags in self._flags:
            flags.fill(False)
        self._any_done = False


def adopt_spaces(env: Environment, spaces: Spaces) -> Environment:
    """Give `env` the spaces that a batch of members with `spaces` has, and return it."""
    env.observation_space, env.action_space = spaces.observation, spaces.action
    env.mask_space, env.global_state_space = spaces.mask, spaces.global_state
    if spaces.reward.shape != (1,) or spaces.reward.batch_shape:  # else one number, as by default
        env.reward_space = spaces.reward
    env.teams = spaces.teams
    return env


def check_members(envs: list[Environment], first: int = 0) -> None:
    """Refuse what cannot be the copies of a batch from row `first` on."""
    if not envs:
        raise InputError("There are no environments to step. Give at least one.")
    if len(set(map(id, envs))) < len(envs):
        raise InputError("The same environment is listed twice. Build each copy on its own: cls(params, env_id).")
    for i, env in enumerate(envs, first):
        if not isinstance(env, Environment) or isinstance(env, BatchedEnvironment):
            raise InputError(
                f"Copy {i} is a {type(env).__name__}, not a single Environment. "
                "Subclass Environment; use a BatchedEnvironment as it is."
            )
        for name in ("observation_space", "action_space"):
            if not hasattr(getattr(env, name, None), "leaf_spaces"):
                raise InputError(f"{type(env).__name__} needs a msrl_core.environment.Space as its `{name}`.")
    action, mask = packed(envs[0].action_space), envs[0].mask_space
    if mask is not None:
        if not action.categories:
            raise InputError("An action mask needs discrete actions. Set `mask_space` to None.")
        shape = (*action.batch_shape, sum(action.sizes))
        if mask.shape != shape or mask.np_dtype != np.bool_:
            raise InputError(f"`mask_space` is {mask}. For these actions it must be booleans with shape {shape}.")


def _as_step(values: Any) -> Step:
    if not isinstance(values, tuple | list) or len(values) != 3:
        raise InputError(
            f"The environment's `step` returned {values!r:.200}. "
            "Return (state, reward, done), or a Step to add `truncated` and `info`."
        )
    state, reward, done = values
    done = _flag(done)
    return Step(state, reward, done, False, {}, done)


def _flag(value: Any) -> bool:
    return bool(value if isinstance(value, bool | np.bool_) else conform(value, (), "end-of-episode flag"))

"""The adapter from single environments to a batch."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from msrl_core.arrays import Array
from msrl_core.environment.base import BatchedEnvironment, Environment, Step
from msrl_core.environment.rows import Writer, conform, row_writer
from msrl_core.environment.space import Space
from msrl_core.errors import InputError


class MultiEnvironmentWrapper(BatchedEnvironment):
    """Steps single environments together, and resets each as it finishes.

    The spaces and `config` are those of one member. A member's `step` is given an array that it may keep or
    change, or a Python number if the action's shape is `()`.

    Args:
        env_instance: The members, each built as `cls(params, env_id)`.
        num_proc: The number of processes. Only 1, the calling process, is supported.
    """

    def __init__(self, env_instance: Iterable[Environment], num_proc: int | None = None) -> None:
        if num_proc not in (None, 1):
            raise InputError(f"num_proc is {num_proc}, but worker processes are not supported. Leave it out or use 1.")
        self.envs = list(env_instance)
        _check_members(self.envs)
        first = self.envs[0]
        self.observation_space, self.action_space = first.observation_space, first.action_space
        self.mask_space, self.global_state_space = first.mask_space, first.global_state_space
        if first.reward_space.shape != (1,) or first.reward_space.batch_shape:  # else one number, as by default
            self.reward_space = first.reward_space
        self.teams = first.teams
        self.restorable = all(env.restorable for env in self.envs)
        super().__init__(len(self.envs))

        result = self.result
        self._write_state = self._observers(result.state, result.mask, result.global_state)
        self._write_final = self._observers(result.final_state, result.final_mask, result.final_global_state)
        self._members = [
            (i, env.step, self._write_state[i], row_writer(self.reward_space, result.reward, i, "reward"))
            for i, env in enumerate(self.envs)
        ]
        self._take_actions = self.action.copy if self.action_space.shape else self.action.tolist
        self._mask_starts = None if self.mask_space is None else np.cumsum((0, *self.action_space.sizes[:-1]))
        self._any_done = self._watched = False
        self._final_frame: Array | None = None

    @property
    def config(self) -> Mapping[str, Any]:
        return self.envs[0].config

    def restart(self) -> None:
        for env, write_state in zip(self.envs, self._write_state, strict=True):
            write_state(env.reset())
        self._clear_ends()
        if self._mask_starts is not None:
            self._check_masks()

    def advance(self) -> None:
        if self._any_done:
            self._clear_ends()
        actions, infos = self._take_actions(), self.result.info
        for i, take, write_state, write_reward in self._members:
            step = take(actions[i])
            if not isinstance(step, Step):
                step = _as_step(step)
            write_reward(step.reward)
            if step.done is False and step.truncated is False:
                infos[i] = step.info
                write_state(step.state)
            else:
                self._settle(i, step)
        if self._mask_starts is not None:
            self._check_masks()

    def seed(self, seed: int) -> None:
        for env in self.envs:
            env.seed(seed)

    def render(self) -> Array:
        self._watched = True
        return self.envs[0].render()

    def render_final(self) -> Array | None:
        return self._final_frame

    def faults(self) -> Iterable[str]:
        return [fault for env in self.envs for fault in env.faults()]

    def close(self) -> None:
        with contextlib.ExitStack() as stack:  # One member's failure must not leave the others open.
            for env in self.envs:
                stack.callback(env.close)

    def state_parts(self) -> Mapping[str, Any]:
        """Nothing unless `restorable`: old observations must not be paired with members that start anew."""
        if not self.restorable:
            return {}
        return {**super().state_parts(), "members": {str(i): env for i, env in enumerate(self.envs)}}

    def _observers(self, states: Any, masks: Array | None, global_states: Array | None) -> list[Writer]:
        """Return for each member a function that stores a state, with the mask and global state that go with it."""

        def observer(i: int, env: Environment) -> Writer:
            write_state = row_writer(self.observation_space, states, i, "observation")
            extras = [
                (read, row_writer(space, batch, i, what))
                for read, space, batch, what in (
                    (env.action_mask, self.mask_space, masks, "action mask"),
                    (env.global_state, self.global_state_space, global_states, "global state"),
                )
                if space is not None
            ]

            def write_all(state: Any) -> None:
                write_state(state)
                for read, write in extras:
                    write(read())

            return write_all if extras else write_state

        return [observer(i, env) for i, env in enumerate(self.envs)]

    def _settle(self, i: int, step: Step) -> None:
        """Store a step that may have ended member `i`'s episode, and begin the next one if so."""
        result = self.result
        if not (_flag(step.done) or _flag(step.truncated)):
            result.info[i] = step.info
            self._write_state[i](step.state)
            return
        terminated = _flag(step.terminated) or not _flag(step.truncated)
        result.done[i], result.terminated[i], result.truncated[i] = True, terminated, not terminated
        self._any_done = True
        self._write_final[i](step.state)
        if self._mask_starts is not None:
            # A target takes its maximum over the final mask, which must therefore never be empty.
            final = result.final_mask[i]
            final |= np.repeat(~self._has_choice(final), self.action_space.sizes, axis=-1)
        result.info[i] = _detached(step.info)
        if self._watched and i == 0:
            self._final_frame = _detached(self.envs[0].render())
        self._write_state[i](self.envs[i].reset())

    def _clear_ends(self) -> None:
        for flags in (self.result.done, self.result.terminated, self.result.truncated):
            flags.fill(False)
        self._any_done = False

    def _has_choice(self, mask: Array) -> Array:
        assert self._mask_starts is not None
        return np.logical_or.reduceat(mask, self._mask_starts, axis=-1)

    def _check_masks(self) -> None:
        has_choice = self._has_choice(self.result.mask)
        if np.count_nonzero(has_choice) < has_choice.size:
            i = np.argwhere(~has_choice)[0, 0]
            raise InputError(
                f"The action mask of copy {i} leaves no legal action, though the episode is not over: "
                f"{self.result.mask[i].astype(int)}. End the episode there, or allow an action that does nothing."
            )


def _check_members(envs: list[Environment]) -> None:
    if not envs:
        raise InputError("There are no environments to step. Give at least one.")
    if len(set(map(id, envs))) < len(envs):
        raise InputError("The same environment is listed twice. Build each copy on its own: cls(params, env_id).")
    for i, env in enumerate(envs):
        if not isinstance(env, Environment) or isinstance(env, BatchedEnvironment):
            raise InputError(
                f"Copy {i} is a {type(env).__name__}, not a single Environment. "
                "Subclass Environment; use a BatchedEnvironment as it is."
            )
        for name in ("observation_space", "action_space"):
            if not hasattr(getattr(env, name, None), "leaf_spaces"):
                raise InputError(f"{type(env).__name__} needs a msrl_core.environment.Space as its `{name}`.")
        if env.spaces != envs[0].spaces:
            raise InputError(f"Copy {i} has {env.spaces}, but copy 0 has {envs[0].spaces}. Give all the same spaces.")
    action, mask = envs[0].action_space, envs[0].mask_space
    if not isinstance(action, Space):
        raise InputError(f"The action space is {action}. Actions must be one array: use a single Space.")
    if mask is not None:
        if not action.is_discrete:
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


def _detached(value: Any) -> Any:
    """Copy the containers in an `info`, which the environment may reuse when it resets."""
    if isinstance(value, dict):
        return {key: _detached(member) for key, member in value.items()}
    return value.copy() if isinstance(value, np.ndarray | list) else value

"""The adapter from single environments to a batch."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from msrl_core.arrays import Array
from msrl_core.discovery import backend
from msrl_core.environment.base import Environment, copy_seed
from msrl_core.environment.batch import BatchedEnvironment, batch_arrays
from msrl_core.environment.members import Description, Members, adopt_spaces, check_members
from msrl_core.errors import InputError
from msrl_core.seeding import GeneratorSeed
from msrl_core.state import State

__all__ = ["DEFAULT_TIMEOUT", "JoinedBatch"]

DEFAULT_TIMEOUT = 1800.0
"""The seconds that a worker may take over one call."""


class JoinedBatch(BatchedEnvironment):
    """A batched environment that is assembled from parts: single environments, processes or remote workers."""

    uses_global_random = False

    def describe_as(self, described: Sequence[Description], number: int, part: str) -> None:
        """Take the parts' spaces, which must agree, and allocate `number` copies. Errors call each a `part`."""
        spaces, self._config, _ = described[0]
        for i, other in enumerate(described):
            if other.spaces != spaces:
                raise InputError(
                    f"{part.title()} {i} has {other.spaces}, but {part} 0 has {spaces}. Give all the same spaces."
                )
        adopt_spaces(self, spaces)
        self.restorable = self.all_restorable = all(each.restorable for each in described)
        super().__init__(number)

    @property
    def config(self) -> Mapping[str, Any]:
        return self._config


class MultiEnvironmentWrapper(JoinedBatch):
    """Vectorises single environments, like SB3's `DummyVecEnv` or `SubprocVecEnv`. Each resets automatically.

    The spaces and `config` are those of one member. A member's `step` is given an array that it may keep or
    change, or a Python number if the action's shape is `()`. A step reaches `result` whole or not at all.

    Args:
        env_instance: The members, each built as `cls(params, env_id)`.
        num_proc: The number of worker processes; each is sent copies of its share of members. By default, or with
            1, the calling process steps them.
        timeout: The seconds after which a worker that has not answered counts as hung.
    """

    def __init__(
        self, env_instance: Iterable[Environment], num_proc: int | None = None, timeout: float = DEFAULT_TIMEOUT
    ) -> None:
        envs = self.envs = list(env_instance)
        check_members(envs)
        if num_proc in (None, 1):
            self._join(Members(envs))
        else:
            workers = backend("environment_workers")
            workers.check(type(envs[0]), len(envs), num_proc)
            self._join(workers(lambda rows: envs[rows.start : rows.stop], len(envs), num_proc, timeout))

    @classmethod
    def of_workers(cls, workers: Any) -> "MultiEnvironmentWrapper":
        """Return the batch of workers that have built their own members. Its `envs` is empty."""
        batch = cls.__new__(cls)
        batch.envs = []
        batch._join(workers)
        return batch

    def restart(self) -> None:
        with self.marking_failure():
            self._members.restart()
            self._commit()
        self.failed, self.restorable = False, self.all_restorable

    def advance(self) -> None:
        try:
            self._next_action[...] = self.action
            infos = self._members.advance()
            self._commit()
        except BaseException:
            with self.marking_failure():  # which would cost too much around each step
                raise
        self.result.info[:] = infos

    def seed(self, seed: int) -> None:
        with self.marking_failure():
            self._members.seed_each([seed] * self.number)

    def seed_groups(self, seed: int, size: int) -> bool:
        ahead = [row - row // size for row in range(self.number)]  # each copy adds the offset of its own row
        with self.marking_failure():
            self._members.seed_each([GeneratorSeed(copy_seed(seed, ahead[-1] - rows) or 0) for rows in ahead])
        return True

    def set_attr(self, name: str, value: Any) -> None:
        with self.marking_failure():
            self._members.set_attr(name, value)

    def render(self) -> Array:
        return self._members.render()

    def render_final(self) -> Array | None:
        return self._members.render_final()

    def faults(self) -> Iterable[str]:
        return self._members.faults()

    def map_method(self, name: str, *columns: Sequence[Any]) -> list[Any] | None:
        return self._members.map_method(name, *columns)

    def close(self) -> None:
        with contextlib.closing(self._members):
            if not isinstance(self._members, Members):
                Members(self.envs).close()  # the originals of what the workers were sent

    def state_parts(self) -> Mapping[str, Any]:
        """Return the state by name, or nothing unless `restorable`, since the members then begin new episodes."""
        return {**super().state_parts(), "members": self._members} if self.restorable else {}

    def save_state(self) -> State:
        with self.marking_failure():
            return super().save_state()

    def restore_state(self, state: State) -> None:
        """Restore the state. If it is empty, as after a failure, the batch is not `restorable` until reset."""
        self.restorable = self.all_restorable and bool(state)
        super().restore_state(state)

    def _join(self, members: Any) -> None:
        """Take `Members`, or workers that have the same methods."""
        with contextlib.ExitStack() as unless_joined:
            if not isinstance(members, Members):
                unless_joined.callback(members.close)
            self._members, described = members, members.describe()
            self.describe_as(described, len(described), "copy")
            memory = members.allocate(self.number, self._batch_memory.size)
            unless_joined.pop_all()
        self._next_action, self._next = batch_arrays(self, self.number, memory)
        self._written, self._shown = memory.data, self._batch_memory.data
        self._mask_starts = None if self.mask_space is None else self.action_space.starts

    def _commit(self) -> None:
        if self._mask_starts is not None:
            has_choice = np.logical_or.reduceat(self._next.mask, self._mask_starts, axis=-1)
            if np.count_nonzero(has_choice) < has_choice.size:
                i = np.argwhere(~has_choice)[0, 0]
                raise InputError(
                    f"The action mask of copy {i} leaves no legal action, though the episode is not over: "
                    f"{self._next.mask[i].astype(int)}. End the episode there, or allow an action that does nothing."
                )
        self._shown[:] = self._written

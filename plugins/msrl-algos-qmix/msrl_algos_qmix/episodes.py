"""Gathers a team's steps into episodes, and reads batches of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_algos_common.experience import BatchSource, Field, Layout
from msrl_algos_common.teams.rows import TeamRows
from msrl_buffers_episode import EpisodeBuffer
from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.environment import Spaces
from msrl_evaluation.agents import View


def episode_layout(spaces: Spaces, agents: int) -> Layout:
    """Return the fields of one step of a team. An episode's last row is its final view, with no outcome."""
    assert spaces.global_state is not None
    return Layout(
        observation=[Field((agents, *leaf.shape), leaf.np_dtype) for leaf in spaces.observation.leaf_spaces],
        mask=None if spaces.mask is None else Field((agents, *spaces.mask.shape), np.bool_),
        state=Field(spaces.global_state.shape),
        choice=Field((agents, 1), np.int32),
        reward=Field((agents,)),
        terminated=Field((), np.bool_),
    )


class Episodes(BatchSource):
    """Has the methods of an `Experience`. Each copy's episode is held aside until it ends."""

    def __init__(self, params: Mapping[str, Any], view: View, choice: Array) -> None:
        rows: TeamRows = params["collect_environment"]
        self.buffer: EpisodeBuffer = params["replay_buffer"]
        layout, result, leaves = episode_layout(params["spaces"], rows.size), rows.result, rows.observation_space.leaves

        def seen(observation: Any, mask: Array | None, state: Array) -> list[Array]:
            return [*(rows.by_copy(array) for array in (*leaves(observation), mask) if array is not None), state]

        self._live = seen(result.state, result.mask, rows.state)
        self._final = seen(result.final_state, result.final_mask, rows.final_state)
        self._outcome = [
            rows.by_copy(choice),
            rows.by_copy(params.get("reward", result.reward)),
            result.terminated[:: rows.size],
        ]
        self._size, self._longest = rows.size, self.buffer.batch_size // params["config"].batch_size - 1
        self._copies = np.arange(len(rows.state))
        self._lengths = np.zeros_like(self._copies)
        held = self.buffer.allocate(len(self._copies) * (self._longest + 1))
        self._held = [field.reshape(len(self._copies), -1, *field.shape[1:]) for field in held]
        fields = self.buffer.allocate(self.buffer.batch_size)
        self._read, self.batch = self.buffer.reader(fields), layout.named(fields)
        self.batch.last = self.buffer.last

    def before(self) -> None:
        """Note what the team sees."""
        if self._lengths.max() == self._longest:
            raise InputError(
                f"An episode has lasted over {self._longest} steps, and the recurrent network trains on whole "
                "episodes. Raise algorithm.longest_episode, or give the environment a time limit."
            )
        for held, array in zip(self._held, self._live, strict=False):
            held[self._copies, self._lengths] = array

    def after(self) -> None:
        """Note what it did, and what came of it."""
        for held, array in zip(self._held[len(self._live) :], self._outcome, strict=True):
            held[self._copies, self._lengths] = array
        self._lengths += 1

    def end(self, rows: list[int]) -> None:
        """Store the episodes that have just ended."""
        self._store([row // self._size for row in rows[:: self._size]], self._final)

    def truncate(self, running: list[int]) -> None:
        """Store the unfinished episodes as truncated."""
        self._store(self._lengths.nonzero()[0].tolist(), self._live)

    def sample(self) -> None:
        self.buffer.draw()
        self._read()

    def state_parts(self) -> Mapping[str, Any]:
        return {"lengths": self._lengths, "held": {str(index): field for index, field in enumerate(self._held)}}

    def _store(self, copies: list[int], last_view: list[Array]) -> None:
        for copy in copies:
            length, self._lengths[copy] = self._lengths[copy], 0
            for index, held in enumerate(self._held):
                held[copy, length] = last_view[index][copy] if index < len(last_view) else 0
            self.buffer.add_episode([held[copy, : length + 1] for held in self._held])

"""Transitions for off-policy learning, with each observation stored once.

A slot holds what the policy saw and did. What it saw next is in the same copy's next slot, or among the finals if the
episode ended there, or still in the environment if the slot is the newest. Of a stack of frames a slot holds only the
oldest: the later ones are the oldest of the steps that follow, and are found in the same way.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import numpy as np

from msrl_algos_common.experience import IDLE, OUTCOME, BatchSource, Experience, Field, Layout, choice_field, mask_field
from msrl_algos_common.hooks import Hook
from msrl_algos_common.values import normalized_reward
from msrl_core.arrays import Array, zeros
from msrl_core.environment import Spaces
from msrl_core.kernels import Call, bind, kernel
from msrl_core.kernels.rows import bind_gather, copy_bytes, keeping, prefetch, row_table
from msrl_evaluation.agents import View

__all__ = ["Batch", "ReplacingHook", "Replay", "replay_layout"]


class Batch(NamedTuple):
    """A minibatch of transitions. The TD target is `reward + discount * value of next_observation`.

    Rewards are in the model's `value_units`.
    """

    observation: tuple[Array, ...]
    choice: Array
    reward: Array
    discount: Array
    next_observation: tuple[Array, ...]
    next_mask: Array | None
    weight: Array | None


class ReplacingHook(Hook):
    """A hook whose `edit` replaces rows of a batch with other data, and which receives their TD errors."""

    def edit_errors(self, errors: Array) -> None:
        """Edit the TD errors before they become the priorities of the slots `buffer.indices`."""

    def refresh(self, memories: Array) -> None:
        """With memory, called with the hidden state after each row of the batch."""


def replay_layout(spaces: Spaces) -> Layout:
    """Return the layout of a replay buffer for these spaces."""
    return Layout(
        observation=[Field(leaf.shape[leaf.stacked :], leaf.np_dtype) for leaf in spaces.observation.leaf_spaces],
        mask=mask_field(spaces.mask),
        choice=choice_field(spaces.action),
        **OUTCOME,
    )


class Replay(Experience, BatchSource):
    """Stores steps for off-policy learning. `sample()` refills `batch` with n-step transitions, and runs the hooks.

    Attributes:
        rows, steps: The slot that each transition begins in, and how many steps it spans.
        mask: What was legal at its start.
    """

    single_transitions = True
    """Tells deployments that steps may come from any actor, in any order."""

    def __init__(self, params: Mapping[str, Any], view: View, choice: Array) -> None:
        layout = replay_layout(params["spaces"])
        super().__init__(params, view, choice, layout, (view.mask, params["collect_environment"].result.final_mask))
        buffer, slots, config = self.buffer, self.slots, params["config"]
        self.before = self._bind_before(layout, view)

        indices, weight, choosing = self.bind_choice(params)
        if self.idle is not None:
            given, weight = np.ones(len(indices), np.float32) if weight is None else weight, zeros(len(indices))
            choosing.append(bind(_drop_idle, weight, given, indices, slots.done, slots.terminated, slots.episode))
        rows, leaves = len(indices), len(view.observation)
        now, then = ([zeros((rows, *array.shape[1:]), array.dtype) for array in self.live] for _ in range(2))
        self.batch: Batch = Batch(
            observation=tuple(now[:leaves]),
            choice=zeros((rows, *choice.shape[1:]), choice.dtype),
            reward=zeros(rows),
            discount=zeros(rows),
            next_observation=tuple(then[:leaves]),
            next_mask=None if view.mask is None else then[leaves],
            weight=weight,
        )
        self.mask = None if view.mask is None else now[leaves]
        table = np.array([
            (*(array.ctypes.data for array in (ring, live, *into)), ring[:1].nbytes, live[0].size // ring[0].size)
            for ring, live, *into in zip((*slots.observation, slots.mask), self.live, now, then, strict=False)
        ])  # fmt: skip
        trail, units = np.zeros((rows, 3), np.int64), params["policy_and_network"].value_units
        follow = bind(
            _follow, trail, self.batch.reward, self.batch.discount, indices, buffer.cursor, self.copies,
            slots.reward, slots.done, slots.terminated, slots.episode,
            units, config.gamma, config.n_step, int(table[:, -1].max()),
        )  # fmt: skip
        fetch = bind(_fetch, table, self.finals.addresses, trail, indices, self.copies, buffer.capacity)
        read_choices = bind_gather([self.batch.choice], [slots.choice], indices)
        fields = [field for field in buffer.storage if field is not slots.episode]
        prefetch = bind(_prefetch_rows, row_table(fields, fields), indices)
        self._sampling = [*choosing, prefetch, follow, keeping(fetch, now), read_choices]
        self.rows, self.steps = indices, trail[:, 0]

    def bind_choice(self, params: Mapping[str, Any]) -> tuple[Array, Array | None, list[Call]]:
        """Return the slots that a batch is read from, their weights, and the calls that fill in both."""
        return self.buffer.indices, self.buffer.weights, [self.buffer.draw]

    def prioritiser(self, errors: Array) -> Call:
        """Return a function that sets the priority of each row of the batch from the current contents of `errors`."""
        prioritise = cast(Any, self.buffer).prioritiser(errors)
        if not (hooks := self.replacing_hooks()):
            return prioritise

        def edit_and_prioritise() -> None:
            for hook in hooks:
                hook.edit_errors(errors)
            prioritise()

        return edit_and_prioritise

    def replacing_hooks(self) -> list[ReplacingHook]:
        """Return the hooks that put rows from elsewhere into a batch."""
        return [hook for hook in self.hooks.values() if isinstance(hook, ReplacingHook)]

    def sample(self) -> None:
        for call in self._sampling:
            call()
        for hook in self.hooks.values():
            hook.edit()

    def _bind_before(self, layout: Layout, view: View) -> Call:
        stacks = {i: leaf for i, leaf in enumerate(view.observation) if leaf.ndim > self.slots.observation[i].ndim}
        frames = [leaf[:, 0].copy() if i in stacks else leaf for i, leaf in enumerate(view.observation)]
        write = self.buffer.writer(layout.ordered(observation=frames, mask=view.mask), advance=False)

        def write_oldest_frames() -> None:
            for i, stack in stacks.items():
                frames[i][...] = stack[:, 0]
            write()

        return write_oldest_frames if stacks else write


@kernel
def _drop_idle(weight: Array, given: Array, indices: Array, done: Array, terminated: Array, episode: Array) -> None:
    for row, slot in enumerate(indices):
        weight[row] = 0.0 if done[slot] > terminated[slot] and episode[slot] == IDLE else given[row]


@kernel
def _follow(
    trail: Array,
    total: Array,
    discount: Array,
    indices: Array,
    cursor: Array,
    copies: int,
    reward: Array,
    done: Array,
    terminated: Array,
    episode: Array,
    units: Array,
    gamma: float,
    n_step: int,
    depth: int,
) -> None:
    """Walk on from each drawn slot, summing rewards, until the episode or the buffer ends or nothing more is needed.

    A row of `trail` is: the steps taken, the slots walked, and what lies beyond them, which is the number of a final
    observation, or `-1 - copy` for the environment's present one.
    """
    capacity = len(reward)
    newest = (cursor[0] if cursor[0] else capacity) - copies
    for row in range(len(indices)):
        slot, walked, summed, steps, weight, beyond = indices[row], 0, 0.0, 0.0, 1.0, 0
        while walked < n_step + depth:
            if walked < n_step:
                summed, steps = summed + weight * reward[slot], steps + weight
                weight *= 0.0 if terminated[slot] else gamma
            walked += 1
            if done[slot]:
                beyond = int(episode[slot])
                break
            if newest <= slot < newest + copies:
                beyond = -1 - (slot - newest)
                break
            slot = slot + copies if slot + copies < capacity else slot + copies - capacity
        trail[row, 0], trail[row, 1], trail[row, 2] = min(walked, n_step), walked, beyond
        total[row], discount[row] = normalized_reward(summed, weight, units, steps), weight


@kernel
def _fetch(table: Array, finals: Array, trail: Array, indices: Array, copies: int, capacity: int) -> None:
    """Copy the frames of each row's observation and next observation from wherever `trail` says that they are.

    A row of `table` is: the addresses of a leaf's ring, its live array and its two batch arrays, then the bytes in a
    frame and the frames in a stack.
    """
    for leaf in range(len(table)):
        ring, live, size, depth = table[leaf, 0], table[leaf, 1], table[leaf, 4], table[leaf, 5]
        for row in range(len(indices)):
            steps, walked, beyond = trail[row, 0], trail[row, 1], trail[row, 2]
            for later in range(2):
                into = table[leaf, 2 + later] + row * depth * size
                for frame in range(depth):
                    ahead = later * steps + frame
                    if ahead < walked:
                        slot = indices[row] + ahead * copies
                        source = ring + (slot if slot < capacity else slot - capacity) * size
                    elif beyond < 0:
                        source = live + ((-1 - beyond) * depth + ahead - walked) * size
                    else:
                        source = finals[leaf] + (beyond % finals[-1] * depth + ahead - walked) * size
                    copy_bytes(into + frame * size, source, size)


@kernel
def _prefetch_rows(table: Array, indices: Array) -> None:
    """Start loading these rows of each field in `table` into the cache, so that the misses overlap."""
    for field in range(len(table)):
        for slot in indices:
            prefetch(table[field, 0] + slot * table[field, 2])

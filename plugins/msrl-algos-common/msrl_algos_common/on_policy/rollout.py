"""The storage of on-policy rollouts, and generalised advantage estimation."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_algos_common.experience import IDLE, OUTCOME, Experience, Field, Layout, choice_field, mask_field
from msrl_algos_common.values import normalized_reward
from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.environment import Spaces
from msrl_core.kernels import kernel
from msrl_evaluation.agents import View

__all__ = ["Rollout", "generalized_advantages"]

LEFT = IDLE - 1
"""Marks the last step of an agent that was truncated before its team. In the next state the team has lost it, so the
step bootstraps from the value of the state that it began in."""


def rollout_layout(spaces: Spaces, memory_size: int) -> Layout:
    """Return the layout of a rollout buffer. The learner fills in the last three fields when the rollout is complete.

    `memory` is the memory before the step's observation, and `remembered` after it.
    """
    return Layout(
        observation=[Field(leaf.shape, leaf.np_dtype) for leaf in spaces.observation.leaf_spaces],
        mask=mask_field(spaces.mask),
        memory=Field((memory_size,)) if memory_size else None,
        remembered=Field((memory_size,)) if memory_size else None,
        choice=choice_field(spaces.action),
        **OUTCOME,
        log_prob=Field(),
        advantage=Field(),
        target=Field(),
    )


class Rollout(Experience):
    """Stores the steps of an on-policy rollout in a buffer, which the trainer resets after learning from it.

    Attributes:
        keeps_terminal: Whether it keeps the last observations of terminated episodes too, for `fill_successors`.
        explained_variance: The fraction of the value targets' variance that the critic predicts, or NaN.
        is_stale: A learner sets this to end its updates early, once the policy has moved too far from this rollout's.
        may_leave: Whether `leave` may be called.
        policy_lag: The number of updates since the weights that collected it were current.
    """

    explained_variance, is_stale, policy_lag, may_leave = math.nan, False, 0, False

    def __init__(self, params: Mapping[str, Any], view: View, choice: Array) -> None:
        model, result = params["policy_and_network"], params["collect_environment"].result
        self.layout, self._memory = rollout_layout(params["spaces"], model.memory_size), view.memory
        stored = [field.shape[1:] for field in params["replay_buffer"].storage]
        if stored != [tuple(shape) for shape in self.layout.section(1, 1)["data_shape"]]:
            raise InputError(
                f"The rollout has no room for the memories of {type(model).__name__}. "
                "Set `encoders` in the recipe to the number of encoders that the model makes."
            )
        masks = [(view.mask, result.final_mask)] * model.value_reads_mask
        super().__init__(params, view, choice, self.layout, (view.memory, view.memory), *masks)
        self.before = self.buffer.writer(self.layout.ordered(**view._asdict()), advance=False)
        self._truncated, self.keeps_terminal = result.truncated, False

    def room(self) -> int:
        """Return how many more steps fit."""
        return (self.buffer.capacity - self.buffer.size()) // self.copies

    def end(self, copies: list[int]) -> None:
        if kept := copies if self.keeps_terminal else [copy for copy in copies if self._truncated[copy]]:
            super().end(kept)

    def truncate(self, running: list[int]) -> None:
        if self._memory is not None and self.buffer.size():  # a step that failed has moved the memory on
            self._memory[running] = self._newest(self.slots.remembered)[running]
        super().truncate(running)

    def leave(self, copies: list[int]) -> None:
        """Mark the step last recorded as truncated for these agents, whose team plays on without them."""
        self._newest(self.slots.done)[copies], self._newest(self.slots.episode)[copies] = True, LEFT

    def fill_successors(self, successors: tuple[Array, ...]) -> None:
        """Write each step's next observation into `successors`. At an episode's end, that is its final observation."""
        size, slots = self.buffer.size(), self.slots
        ends = slots.done[:size].nonzero()[0]
        ends = np.setdiff1d(ends, self.marked(LEFT)) if self.may_leave else ends
        sources = zip(successors, slots.observation, self.live, self.finals.take(slots.episode[ends]), strict=False)
        for leaf, stored, live, final in sources:
            leaf[: size - self.copies], leaf[size - self.copies : size] = stored[self.copies : size], live
            leaf[ends] = final

    def idle_slots(self) -> Array:
        """Return the slots whose steps only reset a copy."""
        return np.zeros(0, np.int64) if self.idle is None else self.marked(IDLE)

    def marked(self, mark: int) -> Array:
        """Return the truncated slots that have this mark in place of a final observation."""
        size, slots = self.buffer.size(), self.slots
        return ((slots.done[:size] > slots.terminated[:size]) & (slots.episode[:size] == mark)).nonzero()[0]

    def truncated_ends(self) -> tuple[Array, list[Array]] | None:
        """Return the slots where episodes were truncated, if any, and their final observations, like `live`."""
        size, slots = self.buffer.size(), self.slots
        ends = (slots.done[:size] > slots.terminated[:size]).nonzero()[0]
        ends = ends[slots.episode[ends] != LEFT] if self.may_leave else ends
        return (ends, self.finals.take(slots.episode[ends])) if len(ends) else None


@kernel
def generalized_advantages(
    advantage: Array,
    target: Array,
    reward: Array,
    value: Array,
    final_value: Array,
    done: Array,
    terminated: Array,
    cursor: Array,
    copies: int,
    units: Array,
    gamma: float,
    decay: float,
) -> None:
    """Write GAE(gamma, decay) and its value target: eq. 16 of Schulman et al. 2016, arXiv:1506.02438.

    Arrays are `[steps * copies]`, of which `cursor[1]` are in use. `final_value` is the value of the state after a
    step, read only where the rollout ends or an episode was truncated. The sum stops at every episode's end.
    """
    size = cursor[1]
    for slot in range(size - 1, -1, -1):
        if terminated[slot]:
            future = 0.0
        elif done[slot] or slot + copies >= size:
            future = final_value[slot]
        else:
            future = value[slot + copies] + decay * advantage[slot + copies]
        target[slot] = normalized_reward(reward[slot], 0.0 if terminated[slot] else gamma, units) + gamma * future
        advantage[slot] = target[slot] - value[slot]

"""Gives each agent's row the choices that the other agents made in the same step.

They are `[rows, agents, features]`, with a place for every agent of the environment. The row's own place is blank:
-1 in a discrete feature, whose one-hot code is then all zeros, and 0 in a continuous one.
"""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_algos_common.experience import choice_field
from msrl_algos_common.hooks import Hook
from msrl_algos_common.replay import Replay
from msrl_algos_common.teams.rows import TeamRows
from msrl_core import InputError
from msrl_core.arrays import Array, zeros
from msrl_core.engine import Bound
from msrl_core.environment import Space
from msrl_core.kernels import Call, bind, kernel
from msrl_evaluation.agents import View


def blank_choice(space: Space) -> Array:
    """Return the choice that stands for no action."""
    blank = np.zeros(*choice_field(space))
    blank[: len(space.sizes) if space.categories else 0] = -1
    return blank


@kernel
def fill_others(others: Array, joint: Array, agents: Array, blank: Array) -> None:
    """Copy each step of `joint` `[steps, all agents, features]` to the rows of `agents`, but for their own places."""
    for step in range(len(joint)):
        for member in range(len(agents)):
            row = step * len(agents) + member
            for agent in range(joint.shape[1]):
                for feature in range(len(blank)):
                    own = agent == agents[member]
                    others[row, agent, feature] = blank[feature] if own else joint[step, agent, feature]


class OthersChoices(Hook):
    """Records the others' discrete choices for each slot of a rollout, whether they learn or not."""

    acts_remotely = True

    def __init__(self, experience: Any, params: Mapping[str, Any]) -> None:
        super().__init__(experience, params)
        self._rows: TeamRows = params["collect_environment"]
        space = params["spaces"].action
        self._blank, self._low = blank_choice(space), space.low.astype(np.int32).reshape(-1)
        self.values = self.allocate((self._rows.joint_action.shape[1], len(self._blank)), np.int32)

    def record(self) -> None:
        actions = self._rows.joint_action
        joint = actions.reshape(*actions.shape[:2], -1) - self._low
        fill_others(self.values[self.next_slots()], joint, self._rows.agents, self._blank)

    def state_parts(self) -> Mapping[str, Any]:
        return {"values": self.values}


class JointReplay(Replay):
    """Replays whole steps. Each policy has its own buffer, and `sample` reads the same steps from all of them.

    Agents that do not learn are left blank, since nothing says what they would choose next.

    Attributes:
        others: What the others chose.
        next_choice, next_others: What each model's `target_choice(seen, mask)` gives at the next observation.
    """

    single_transitions = False

    def __init__(self, params: Mapping[str, Any], view: View, choice: Array) -> None:
        rows: TeamRows = params["collect_environment"]
        self._agents, self._model, self._all = rows.agents, params["policy_and_network"], params["experiences"]
        self._drawn = np.zeros(params["replay_buffer"].batch_size, np.int64)
        super().__init__(params, view, choice)
        if self.buffer.weights is not None:
            raise InputError(
                "maddpg samples its buffer uniformly, so it cannot use priorities. Unset algorithm.buffer."
            )
        blank, agents = blank_choice(params["spaces"].action), rows.joint_action.shape[1]
        self._joint = np.tile(blank, (2, len(self._drawn), agents, 1))
        self.others, self.next_others = (zeros((len(self.rows), agents, len(blank)), blank.dtype) for _ in range(2))
        self.next_choice = zeros(self.batch.choice.shape, blank.dtype)
        self._filling = [
            bind(fill_others, others, joint, self._agents, blank)
            for others, joint in zip((self.others, self.next_others), self._joint, strict=True)
        ]

    def bind_choice(self, params: Mapping[str, Any]) -> tuple[Array, Array | None, list[Call]]:
        slots = np.zeros((len(self._drawn), len(self._agents)), np.int64)
        return slots.reshape(-1), None, [bind(_slots_of_steps, slots, self._drawn)]

    def sample(self) -> None:
        """Draw new steps. This also overwrites the other policies' batches."""
        self.buffer.draw()
        steps = self.buffer.indices // len(self._agents)
        for replay in self._all:
            replay._read(steps, self._joint)
        for call in self._filling:
            call()

    def _read(self, steps: Array, joint: Array) -> None:
        self._drawn[...] = steps
        super().sample()
        self._choose_next.run()
        for into, choice in zip(joint, (self.batch.choice, self.next_choice), strict=True):
            into[:, self._agents] = choice.reshape(len(steps), len(self._agents), -1)

    @functools.cached_property
    def _choose_next(self) -> Bound:
        model, batch = self._model, self.batch
        return model.engine.bind(model.target_choice, batch.next_observation, batch.next_mask, into=[self.next_choice])


@kernel
def _slots_of_steps(slots: Array, steps: Array) -> None:
    for row in range(len(steps)):
        for member in range(slots.shape[1]):
            slots[row, member] = steps[row] * slots.shape[1] + member

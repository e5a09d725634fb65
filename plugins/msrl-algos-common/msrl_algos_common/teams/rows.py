"""Presents a team as a batch of single agents, so that single-agent code can train it."""

from typing import Any

import numpy as np

from msrl_algos_common.teams.policies import AgentGroup
from msrl_algos_common.teams.spaces import state_slices
from msrl_core.arrays import Array
from msrl_core.environment import BatchedEnvironment, Spaces

__all__ = ["TeamRows"]


class TeamRows(BatchedEnvironment):
    """One policy's agents as the copies of a single-agent batch: agent `a` of copy `c` is row `c * size + a`.

    It does not step. `pull` refreshes its arrays from the real environment, and `push` hands its actions over.

    Args:
        spaces: Those of a row, from `agent_spaces`.

    Attributes:
        state: `[copies, ...]`: the global state, and beside it `final_state`, as in a `Step`.
        agents: Their indices in the real environment.
    """

    def __init__(self, env: BatchedEnvironment, group: AgentGroup, spaces: Spaces) -> None:
        self.observation_space, self.action_space, self.mask_space = spaces.observation, spaces.action, spaces.mask
        super().__init__(env.number * len(group.agents))
        self._env, self.agents, self.size = env, np.array(group.agents), len(group.agents)
        self._observed = np.array(group.observed)
        self._sliced = state_slices(spaces) > 1
        assert spaces.global_state is not None
        self.state, self.final_state = spaces.global_state.zeros(env.number), spaces.global_state.zeros(env.number)
        for observation in (self.result.state, self.result.final_state):
            self.by_copy(observation["agent"])[...] = np.arange(self.size)

    @property
    def joint_action(self) -> Array:
        """`[copies, agents, ...]`: the latest action of every agent of the real environment."""
        return self._env.action

    def by_copy(self, rows: Array) -> Array:
        """Return a view of `rows` that is `[copies, agents, ...]`."""
        return rows.reshape(-1, self.size, *rows.shape[1:])

    def rows_of(self, copies: list[int]) -> list[int]:
        """Return the rows of these copies."""
        return [copy * self.size + agent for copy in copies for agent in range(self.size)]

    def pull(self) -> None:
        """Copy the results of the environment's last step into these rows."""
        mine, whole = self.result, self._env.result
        self._pull_view(mine.state, mine.mask, self.state, whole.state, whole.mask, whole.global_state)
        reward = whole.reward[:, self.agents] if whole.reward.ndim > 1 else whole.reward[:, None]
        self.by_copy(mine.reward)[...] = reward
        self.by_copy(mine.done)[...] = whole.done[:, None]
        self.by_copy(mine.terminated)[...] = whole.terminated[:, None]
        self.by_copy(mine.truncated)[...] = whole.truncated[:, None]

    def pull_info(self) -> None:
        """Give each row its copy's `info` from that step."""
        self.result.info[:] = [info for info in self._env.result.info for _ in range(self.size)]

    def truncated_early(self) -> list[int]:
        """Return the rows of the agents that this step has truncated, while their episode goes on."""
        return [
            copy * self.size + place
            for copy, info in enumerate(self._env.result.info)
            if info and "truncated_agents" in info and not self._env.result.done[copy]
            for place in np.flatnonzero(np.isin(self.agents, info["truncated_agents"])).tolist()
        ]

    def pull_finals(self) -> None:
        """Copy the `final_` fields into these rows, after a step that ended an episode."""
        mine, whole = self.result, self._env.result
        finals = whole.final_state, whole.final_mask, whole.final_global_state
        self._pull_view(mine.final_state, mine.final_mask, self.final_state, *finals)

    def push(self) -> None:
        """Write these agents' part of the environment's `action`."""
        self._env.action[:, self.agents] = self.by_copy(self.action)

    def _pull_view(
        self, seen: Any, mask: Any, state: Array, whole_seen: Any, whole_mask: Any, whole_state: Any
    ) -> None:
        leaves = self._env.observation_space.leaves
        own = leaves(seen["observation"])
        for rows, whole in zip((*own, mask), (*leaves(whole_seen), whole_mask), strict=True):
            if rows is not None:
                whole.take(self.agents, axis=1, out=self.by_copy(rows), mode="clip")
        if whole_state is None:
            observed = [whole[:, self._observed].reshape(len(state), -1) for whole in leaves(whole_seen)]
            whole_state = np.concatenate(observed, axis=1)
        state[...] = whole_state
        if self._sliced:
            seen["global_state"].reshape(len(state), -1)[:, : state.shape[1]] = state
        elif "global_state" in seen:
            self.by_copy(seen["global_state"])[...] = state[:, None]

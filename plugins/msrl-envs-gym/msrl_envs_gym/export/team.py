"""An environment with an axis of agents as a PettingZoo parallel environment."""

# mypy: disable-error-code="import-untyped"

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_envs_gym.export.source import Source, gymnasium_space, gymnasium_value
from msrl_envs_gym.masks import KEY

ByAgent = dict[str, Any]


class AsPettingZoo(ParallelEnv):
    """Wraps a multi-agent msrl environment as a PettingZoo one. Its arguments are those of `AsGymnasium`.

    Agents are named after their teams, as in `predators_0`, or else `agent_0`. All stay until the episode ends, and
    each is given a shared reward in full. With masks, an observation is a dict of `observation` and `action_mask`.
    """

    def __init__(self, env: Any, render_mode: str | None = None, *, replace_illegal: bool = False) -> None:
        self._source = source = Source(env, render_mode, replace_illegal)
        env = source.env
        if len(env.action_space.batch_shape) != 1:
            env.close()
            raise InputError("The environment has no axis of agents. Use AsGymnasium.")
        teams = env.teams or {"agent": range(env.action_space.batch_shape[0])}
        names = {index: f"{team}_{place}" for team, members in teams.items() for place, index in enumerate(members)}
        self.possible_agents = [names[index] for index in sorted(names)]
        self.agents: list[str] = []
        self.render_mode, self.metadata = render_mode, {**source.metadata, "name": "msrl"}
        self.observation_spaces = {agent: self._new_observation_space() for agent in self.possible_agents}
        self.action_spaces = {agent: gymnasium_space(env.action_space) for agent in self.possible_agents}
        if env.global_state_space is not None:
            self.state_space = gymnasium_space(env.global_state_space)

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Mapping[str, Any] | None = None) -> tuple[ByAgent, ByAgent]:
        self._source.reset(seed)
        self.agents = list(self.possible_agents)
        return self._observations(), {agent: {} for agent in self.agents}

    def step(self, actions: Mapping[str, Any]) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        self._source.require_episode()
        agents = self.possible_agents
        rows = {agent: self._source.env.action_space.pack(action) for agent, action in actions.items()}
        if set(rows) != set(agents) or len({row.shape for row in rows.values()}) != 1:
            raise InputError(f"The actions are {actions!r:.200}. Give one from its space for each of {agents}.")
        reward, terminated, truncated, info = self._source.step(np.stack([rows[agent] for agent in agents]))
        if terminated or truncated:
            self.agents = []
        return (
            self._observations(),
            dict(zip(agents, np.broadcast_to(reward, len(agents)).tolist(), strict=True)),
            dict.fromkeys(agents, terminated),
            dict.fromkeys(agents, truncated),
            {agent: dict(info) for agent in agents},
        )

    def state(self) -> Array:
        global_state = self._source.view.global_state
        if global_state is None:
            raise NotImplementedError("This environment has no global state.")
        return global_state

    def render(self) -> Array | None:
        return self._source.render()

    def close(self) -> None:
        self._source.env.close()

    def _new_observation_space(self) -> spaces.Space[Any]:
        env = self._source.env
        seen = gymnasium_space(env.observation_space)
        if env.mask_space is None:
            return seen
        return spaces.Dict({"observation": seen, KEY: spaces.Box(0, 1, env.mask_space.feature_shape, np.int8)})

    def _observations(self) -> ByAgent:
        space, (state, mask, _) = self._source.env.observation_space, self._source.view
        seen = [gymnasium_value(space, state, (index,)) for index in range(len(self.possible_agents))]
        if mask is not None:
            seen = [{"observation": own, KEY: legal} for own, legal in zip(seen, mask, strict=True)]
        return dict(zip(self.possible_agents, seen, strict=True))

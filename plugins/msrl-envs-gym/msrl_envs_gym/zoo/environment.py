"""A PettingZoo parallel environment behind msrl's contract."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array, as_array
from msrl_core.environment import Environment, Space, Step, copy_seed, read_settings
from msrl_envs_gym.zoo.agents import Actions, Observations, find_teams
from msrl_envs_gym.zoo.making import make
from msrl_envs_gym.zoo.settings import PettingZooConfig


class PettingZooEnvironment(Environment):
    """One copy, with a row for each of `possible_agents`. An absent agent sees zeros and has only action 0.

    Args:
        params: `name` (an ID, a module with `parallel_env`, or `module:factory`, with or without `pettingzoo:`; or a
            class or factory), optionally `seed`, and any settings of `PettingZooConfig`.
        env_id: Which copy this is. Its first reset is seeded with `seed + 1000 * env_id`, later ones not at all.

    Attributes:
        env: The PettingZoo environment.
        agents: Its `possible_agents`, in the order of the rows.
    """

    Config = PettingZooConfig
    render_settings: ClassVar = {"render": True}

    def __init__(self, params: Mapping[str, Any], env_id: int = 0) -> None:
        self._settings = settings = read_settings(PettingZooConfig, params)
        self.env = env = make(params.get("name", ""), settings)
        self.agents = list(env.possible_agents)
        self._observations = Observations([env.observation_space(agent) for agent in self.agents])
        self._actions = Actions([env.action_space(agent) for agent in self.agents])
        self.observation_space, self.action_space = self._observations.space, self._actions.space
        if self._actions.counts is not None:
            self.mask_space = Space(self.action_space.num_values, np.bool_, batch_shape=len(self.agents))
        if not settings.shared_reward:
            self.reward_space = Space((), np.float32, batch_shape=len(self.agents))
            self.teams = find_teams(self.agents, settings.teams)
        self._env_id, self._seed = env_id, copy_seed(params.get("seed"), env_id)
        env.reset(seed=self._seed)  # Only a running environment can show whether it has a state.
        self.global_state_space = _state_space(env)
        self._mask: Array | None = None
        self._steps: int | None = None

    @property
    def config(self) -> Mapping[str, Any]:
        fps = getattr(self.env, "metadata", {}).get("render_fps")
        return {"episode_limit": self._settings.max_episode_steps, "render_fps": fps, "agents": self.agents}

    def reset(self) -> Array:
        observations, infos = self.env.reset(seed=self._seed)
        self._seed, self._steps = None, 0
        return self._observe(observations, infos, set(self.env.agents))

    def step(self, action: Any) -> Step:
        """The episode lasts while any agent does. It is truncated if that is how one of the last agents left."""
        observations, rewards, terminations, truncations, infos = self.env.step(self._by_agent(action))
        assert self._steps is not None
        self._steps += 1
        present = set(self.env.agents)
        cut = {agent for agent, flag in truncations.items() if flag and not terminations.get(agent)}
        done = not present or self._steps == self._settings.max_episode_steps
        state = self._observe(observations, infos, present | cut if done else present)
        reward = np.array([rewards.get(agent, 0) for agent in self.agents], np.float32).reshape(len(self.agents))
        info = {key: value for agent in reversed(self.agents) for key, value in infos.get(agent, {}).items()}
        if done:
            self._steps = None
        shared = self._settings.shared_reward
        return Step(
            state, reward.mean() if shared else reward, done, done and bool(present or cut), info | {"agents": infos}
        )

    def action_mask(self) -> Array:
        if self._mask is None:
            raise InputError("There is no action mask. Check `mask_space`, and call `reset` first.")
        return self._mask

    def global_state(self) -> Array:
        assert self.global_state_space is not None
        return np.array(self.env.state(), self.global_state_space.np_dtype)

    def render(self) -> Array:
        if getattr(self.env, "render_mode", None) != "rgb_array":
            raise InputError("The environment is not in the render mode rgb_array. Build it with render = true.")
        return self.env.render()

    def seed(self, seed: int) -> None:
        self._seed = copy_seed(seed, self._env_id)

    def close(self) -> None:
        self.env.close()

    def _by_agent(self, action: Any) -> dict[Any, Any]:
        if self._steps is None:
            raise InputError("No episode is under way. Call `reset` first.")
        actions, space = as_array(action), self.action_space
        if actions.shape != space.shape or (space.is_discrete and not space.contains(actions)):
            raise InputError(f"The actions {action!r:.200} are not in {space}. Give one for each agent.")
        present, chosen = set(self.env.agents), {}
        for index, agent in enumerate(self.agents):
            if self._mask is not None and not self._mask[index, int(actions[index])]:
                legal = np.flatnonzero(self._mask[index]).tolist()
                raise InputError(f"{agent} cannot take the action {actions[index]} now. Choose from {legal}.")
            if agent in present:
                chosen[agent] = self._actions.convert(index, int(actions[index]) if self.mask_space else actions[index])
        return chosen

    def _observe(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any], seeing: set[Any]) -> Array:
        if strangers := seeing - set(self.agents):
            raise InputError(f"The agents {sorted(map(str, strangers))} are not in `possible_agents`. List them there.")
        state = self.observation_space.zeros()
        if self.mask_space is not None:
            self._mask = np.zeros(self.mask_space.shape, np.bool_)
            self._mask[:, 0] = True
        for index, agent in enumerate(self.agents):
            if agent in seeing and agent in observations:
                self._observations.write(state, index, observations[agent])
                if self._mask is not None:
                    self._actions.write_mask(self._mask, index, observations[agent], infos.get(agent))
        return state


def _state_space(env: Any) -> Space | None:
    if not callable(getattr(env.unwrapped, "state", None)):  # Some use the name for data of their own.
        return None
    try:
        state = np.asarray(env.state())
    except (NotImplementedError, AttributeError):
        return None
    if state.dtype.kind not in "biuf":
        return None
    return Space(state.shape, np.uint8 if state.dtype == np.uint8 else np.float32, discrete=False)

"""A PettingZoo parallel environment behind msrl's contract."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar

import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.environment import Environment, Space, Step, copy_seed, read_settings
from msrl_core.environment.rows import conform
from msrl_core.seeding import GeneratorSeed
from msrl_envs_common.attributes import set_attribute
from msrl_envs_gym.faults import PrecisionCheck
from msrl_envs_gym.masks import KEY
from msrl_envs_gym.seeding import seed_generators
from msrl_envs_gym.settings import PettingZooConfig
from msrl_envs_gym.zoo.agents import Actions, Observations, find_teams, given_mask
from msrl_envs_gym.zoo.making import checked_reset, make, render_frame

_NUMBERS = (float, int, np.floating, np.integer)


class PettingZooEnvironment(Environment):
    """Adapts a parallel PettingZoo environment, with a row of each array for each of `possible_agents`.

    An absent agent observes zeros, and has only action 0.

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
        self._known = set(self.agents)
        self._actions = Actions({str(agent): env.action_space(agent) for agent in self.agents})
        self.action_space = actions = self._actions.space
        given = [env.observation_space(agent) for agent in self.agents]
        self._observations = Observations(given, masked=bool(actions.categories) or settings.discrete_masks_only)
        self.observation_space = self._observations.space
        if not settings.shared_reward:
            self.reward_space = Space((), np.float32, batch_shape=len(self.agents))
            self.teams = find_teams(self.agents, settings.teams)
        self._env_id, self._seed = env_id, copy_seed(params.get("seed"), env_id)
        self._generator_seed: int | None = None
        observations, infos = self._reset()  # Only a running environment shows whether it has masks and a state.
        self._masked = {agent for agent, seen in observations.items() if given_mask(seen, infos.get(agent)) is not None}
        self._takes_masks = bool(actions.categories) and not settings.discrete_masks_only
        if self._actions.needs_mask or (self._takes_masks and self._masked):
            self.mask_space = Space(sum(actions.sizes), np.bool_, batch_shape=len(self.agents))
            self._no_choice = np.zeros(self.mask_space.shape, np.bool_)
            self._no_choice[:, actions.starts] = True
        self.global_state_space = _state_space(env)
        self._state = None if self.global_state_space is None else self.global_state_space.zeros()
        self._precision = None if env_id else PrecisionCheck()
        self._ended: set[Any] = set()
        self._mask: Array | None = None
        self._steps: int | None = None

    @property
    def config(self) -> Mapping[str, Any]:
        fps = getattr(self.env, "metadata", {}).get("render_fps")
        return {"episode_limit": self._settings.max_episode_steps, "render_fps": fps, "agents": self.agents}

    def reset(self) -> Array:
        if self._generator_seed is not None:
            seed_generators([self.env, getattr(self.env, "unwrapped", self.env)], self._generator_seed)
        observations, infos = self._reset()
        self._seed, self._generator_seed, self._steps, self._ended = None, None, 0, set()
        return self._observe(observations, infos, set(self.env.agents))

    def step(self, action: Any) -> Step:
        """Step all agents. The episode ends when none is left, and is truncated if one of the last was.

        An agent has left if `step` says that it has ended, or if it is no longer in `agents`.
        """
        acting = set(self.env.agents) - self._ended
        observations, rewards, terminations, truncations, infos = self.env.step(self._by_agent(action))
        assert self._steps is not None
        self._steps += 1
        infos = infos or {}
        ended = {agent for flags in (terminations, truncations) for agent, flag in flags.items() if flag}
        listed = set(self.env.agents)
        self._ended = listed & (self._ended.difference(terminations, truncations) | ended)
        present = listed - self._ended
        cut = {agent for agent in acting if truncations.get(agent) and not terminations.get(agent)}
        done = not present or self._steps == self._settings.max_episode_steps
        state = self._observe(observations, infos, present | cut if done else present)
        if self._precision:
            self._precision = self._precision.add(observations, rewards)
        reward: Any = self._rewards(rewards)
        by_agent = (infos.get(agent) or {} for agent in reversed(self.agents))
        common = {key: value for key, value in infos.items() if key not in self._known}
        info = common | {key: value for own in by_agent for key, value in own.items()}
        if done:
            self._steps = None
        elif cut:
            info["truncated_agents"] = [index for index, agent in enumerate(self.agents) if agent in cut]
        reward = np.float32(np.add.reduce(reward) / len(reward)) if self._settings.shared_reward else reward
        return Step(state, reward, done, done and bool(present or cut), info | {"agents": infos})

    def action_mask(self) -> Array:
        if self._mask is None:
            raise InputError("There is no action mask. Check `mask_space`, and call `reset` first.")
        return self._mask

    def read_agents(self, observations: Mapping[Any, Any], masks: Any) -> tuple[Array, Array | None]:
        """Return the rows and the mask for PettingZoo's observations. `masks` has each agent's `info` or its mask."""
        if not isinstance(masks := {} if masks is None else masks, Mapping):
            raise InputError("The observations are a dict of agents, so pass the masks as one too, or pass `infos`.")
        infos = {agent: own if isinstance(own, Mapping) else {KEY: own} for agent, own in masks.items()}
        for agent, seen in observations.items() if self._takes_masks else ():
            if agent in self._masked and given_mask(seen, infos.get(agent)) is None:
                raise InputError(f"{agent} was trained with an action mask. Pass `infos` after the observations.")
        return self._observe(observations, infos, set(observations)), self._mask

    def name_actions(self, actions: Any, agents: Collection[Any]) -> dict[Any, Any]:
        """Return the packed `actions` of these agents by name, each as its own space has it."""
        convert = self._actions.convert
        return {agent: convert(index, actions[index]) for index, agent in enumerate(self.agents) if agent in agents}

    def global_state(self) -> Array:
        """Return the global state. If the environment has none once agents have left, return the last one."""
        assert self.global_state_space is not None
        try:
            self._state = conform(self.env.state(), self.global_state_space.shape, "state()")
        except Exception:
            if not self._ended and len(self.env.agents) == len(self.agents):
                raise
        return np.array(self._state, self.global_state_space.np_dtype)

    def render(self) -> Array:
        return render_frame(self.env)

    def seed(self, seed: int) -> None:
        own = copy_seed(seed, self._env_id)
        self._seed, self._generator_seed = (self._seed, own) if isinstance(seed, GeneratorSeed) else (own, None)

    def set_attr(self, name: str, value: Any) -> None:
        """Set an attribute on the unwrapped environment by preference, since wrappers keep copies of some."""
        task = getattr(self.env, "unwrapped", self.env)
        set_attribute([task, self.env, task], name, value)

    def close(self) -> None:
        self.env.close()

    def _by_agent(self, action: Any) -> dict[Any, Any]:
        if self._steps is None:
            raise InputError("No episode is under way. Call `reset` first.")
        actions = self.action_space.pack(action)
        rows = actions if self._actions.counts is None else actions.tolist()
        if not self._are_legal_choices(rows):
            self._check(action, actions)
        return self.name_actions(rows, set(self.env.agents))

    def _are_legal_choices(self, rows: Any) -> bool:
        """Accept the usual `Discrete` actions in a tenth of the time that `_check` takes."""
        if type(rows) is not list or len(rows) != len(self.agents) or self._mask is None:
            return False
        count, is_legal = self._mask.shape[1], self._mask.item
        return all(type(row) is int and 0 <= row < count and is_legal(i, row) for i, row in enumerate(rows))

    def _check(self, action: Any, actions: Array) -> None:
        space = self.action_space
        if actions.shape != space.shape or (space.is_discrete and not space.contains(actions)):
            raise InputError(f"The actions {action!r:.200} are not in {space}. Give one for each agent.")
        if self._mask is not None:
            chosen = (actions - space.low).reshape(len(self.agents), -1)[:, : len(space.sizes)]
            columns = chosen.astype(int) + space.starts
            for index in np.flatnonzero(~np.take_along_axis(self._mask, columns, 1).all(1))[:1]:
                raise InputError(
                    f"{self.agents[index]} cannot take the action {actions[index]} now. "
                    f"Its mask is {self._mask[index].astype(int)}."
                )

    def _reset(self) -> tuple[Mapping[Any, Any], Mapping[Any, Any]]:
        outcome = checked_reset(self.env, self._seed, ["agents"])
        if not (isinstance(outcome, tuple) and len(outcome) == 2):
            raise InputError(f"The environment's `reset` returned {outcome!r:.200}. Return (observations, infos).")
        return outcome[0], outcome[1] or {}

    def _rewards(self, rewards: Mapping[Any, Any]) -> Array:
        self._check_known(set(rewards))
        given = (rewards.get(agent, 0.0) for agent in self.agents)
        numbers = [each if isinstance(each, _NUMBERS) else conform(each, (), "reward") for each in given]
        return np.array(numbers, np.float32)

    def _check_known(self, agents: set[Any]) -> None:
        if strangers := agents - self._known:
            raise InputError(f"The agents {sorted(map(str, strangers))} are not in `possible_agents`. List them there.")

    def _observe(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any], seeing: set[Any]) -> Array:
        self._check_known(seeing)
        state = np.zeros(self._observations.space.shape, self._observations.space.np_dtype)
        if self.mask_space is not None:
            self._mask = self._no_choice.copy()
        for index, agent in enumerate(self.agents):
            if agent in seeing and agent in observations:
                self._observations.write(state, index, observations[agent])
                if self._mask is not None:
                    self._actions.write_mask(self._mask, index, observations[agent], infos.get(agent))
                elif self._takes_masks and given_mask(observations[agent], infos.get(agent)) is not None:
                    raise InputError(f"{agent} has an action_mask, but none had one after `reset`. Give it there too.")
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

"""A PettingZoo turn-based (AEC) environment, in the form that msrl-selfplay steps."""

# mypy: disable-error-code="import-untyped"

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces as gym_spaces

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.environment import Environment, Space, Step, copy_seed, read_settings
from msrl_core.environment.rows import conform
from msrl_envs_common.attributes import set_attribute
from msrl_envs_gym import spaces
from msrl_envs_gym.masks import KEY
from msrl_envs_gym.seeding import seed_generators
from msrl_envs_gym.settings import PettingZooConfig
from msrl_envs_gym.zoo.agents import Actions, Observations, given_mask
from msrl_envs_gym.zoo.making import checked_reset, make, render_frame

_ATTRIBUTES = ("agents", "agent_selection", "rewards", "terminations", "truncations", "infos")
_PERFECT_INFORMATION = ("tictactoe_v", "connect_four_v", "chess_v", "go_v")
"""How the names of PettingZoo's own games begin, if they hide nothing. Any other may."""


class AECEnvironment(Environment):
    """One game. Observations and masks are those of the agent whose turn it is, and a reward has every agent's.

    If all agents have one observation space it keeps its form, so a trained agent takes PettingZoo's own observations.

    Attributes:
        env: The PettingZoo environment, without outer wrappers that only check the moves.
    """

    def __init__(self, params: Mapping[str, Any], env_id: int = 0) -> None:
        self._settings = settings = read_settings(PettingZooConfig, params)
        if settings.shared_reward or settings.teams:
            raise InputError("env.shared_reward and env.teams are for parallel environments. Leave them out.")
        self.env = env = _without_checks(make(params["name"], settings, turn_based=True))
        self._agents, self._env_id = list(env.possible_agents), env_id
        self._actions = Actions({str(agent): env.action_space(agent) for agent in self._agents})
        self.action_space = actions = self._actions.space.with_batch(())
        self._read_observation_spaces(
            [env.observation_space(agent) for agent in self._agents], bool(actions.categories)
        )
        self._seed, self._player, self._ends = copy_seed(params.get("seed"), env_id), 0, dict[int, Any]()
        self._masks: Array | None = None
        checked_reset(env, self._seed, _ATTRIBUTES)  # Only a running game shows whether it has masks.
        first, info = env.observe(env.agent_selection), env.infos.get(env.agent_selection)
        self._mask_source = None
        if actions.categories and given_mask(first, info) is not None:
            self._mask_source = f'{"info" if given_mask(first, None) is None else "obs"}["{KEY}"]'
        if self._mask_source or self._actions.needs_mask:
            self.mask_space = Space(sum(actions.sizes), np.bool_)
            self._masks = np.zeros((len(self._agents), *self.mask_space.shape), np.bool_)
            self._no_choice = np.isin(np.arange(sum(actions.sizes)), actions.starts)

    @property
    def config(self) -> Mapping[str, Any]:
        metadata = getattr(self.env, "metadata", {})
        return {
            "seats": [str(agent) for agent in self._agents],
            "hidden_information": not str(metadata.get("name")).startswith(_PERFECT_INFORMATION),
            "episode_limit": self._settings.max_episode_steps,
            "render_fps": metadata.get("render_fps"),
            "mask_source": self._mask_source,
        }

    def reset(self) -> Any:
        self.env.reset(seed=self._seed)
        self._seed = None
        self._ends.clear()
        if self._pass_turn() is not None:
            raise InputError("The game is over as soon as it is reset. Let one agent move.")
        return self._observe()

    def step(self, action: Any) -> Step:
        self.env.step(
            self._actions.convert(self._player, action if type(action) is int else self.action_space.pack(action))
        )
        rewards = self.env.rewards
        given = (rewards.get(agent, 0) for agent in self._agents)
        reward = [each if type(each) in (int, float) else conform(each, (), "reward").item() for each in given]
        if (truncated := self._pass_turn()) is None:
            return Step(self._observe(), reward, False)
        return Step(None, reward, True, truncated)

    def action_mask(self) -> Array:
        assert self._masks is not None
        return self._masks[self._player]

    def current_player(self) -> int:
        """Return the index of the agent whose turn it is."""
        return self._player

    def final_view(self, player: int) -> tuple[Any, Mapping[str, Any]]:
        """Return an agent's last observation and `info`. One that the game dropped without notice sees zeros."""
        if self._agents[player] in self.env.agents:
            return self._view(player)
        return self._ends.get(player) or (self.observation_space.zeros(), {})

    def seed(self, seed: int) -> None:
        """The game's own generators are seeded too, in case its `reset` ignores the seed."""
        self._seed = own = copy_seed(seed, self._env_id)
        seed_generators([self.env, self.env.unwrapped], own or 0)

    def render(self) -> Array:
        return render_frame(self.env)

    def set_attr(self, name: str, value: Any) -> None:
        set_attribute([self.env.unwrapped, self.env, self.env.unwrapped], name, value)

    def close(self) -> None:
        self.env.close()

    def _read_observation_spaces(self, given: list[Any], masked: bool) -> None:
        self._padded = None
        if any(space != given[0] for space in given):
            self._padded = Observations(given, masked)
            self.observation_space = self._padded.space.with_batch(())
            return
        space = given[0]
        if masked and isinstance(space, gym_spaces.Dict) and len(space) > 1:
            space = gym_spaces.Dict([(key, part) for key, part in space.spaces.items() if key != KEY])
        self.observation_space = spaces.observation_space(space)
        self._convert = spaces.observation_converter(self.observation_space)

    def _pass_turn(self) -> bool | None:
        """Let agents that are out leave. Return None if one can then move, and otherwise whether the game was cut."""
        env = self.env
        while agents := env.agents:
            terminated, truncated, agent = env.terminations, env.truncations, env.agent_selection
            if agent not in self._agents:
                raise InputError(f"It is the turn of {agent!r}, who is not in `possible_agents`. List it there.")
            self._player = self._agents.index(agent)
            if not (terminated.get(agent) or truncated.get(agent)):
                return None
            if all(terminated.get(each) or truncated.get(each) for each in agents):
                return not all(terminated.get(each) for each in agents)
            if self._player in self._ends:
                raise InputError(
                    f"{agent} is done, but is still in `agents` after `step(None)`. Call `_was_dead_step` there."
                )
            self._ends[self._player] = copy.deepcopy(self._view(self._player))
            env.step(None)
        return False

    def _observe(self) -> Any:
        agent = self._agents[self._player]
        observation = self.env.observe(agent)
        if self._masks is not None:
            self._masks[self._player] = self._no_choice
            info = self.env.infos.get(agent) if self._mask_source != f'obs["{KEY}"]' else None
            self._actions.write_mask(self._masks, self._player, observation, info)
        return self._converted(self._player, observation)

    def _view(self, player: int) -> tuple[Any, Mapping[str, Any]]:
        agent = self._agents[player]
        return self._converted(player, self.env.observe(agent)), self.env.infos.get(agent) or {}

    def _converted(self, player: int, observation: Any) -> Any:
        if self._padded is None:
            return self._convert(observation)
        rows = self._padded.space.zeros()
        self._padded.write(rows, player, observation)
        return rows[player]


def _without_checks(env: Any) -> Any:
    """Self-play makes only legal moves, in order. Checking that again takes longer than a move of tic-tac-toe does."""
    from pettingzoo.utils import wrappers

    checks = wrappers.OrderEnforcingWrapper, wrappers.AssertOutOfBoundsWrapper, wrappers.TerminateIllegalWrapper
    while type(env) in checks:
        env = env.env
    return env

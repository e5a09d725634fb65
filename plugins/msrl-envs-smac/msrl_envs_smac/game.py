"""The real StarCraft Multi-Agent Challenge."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from msrl_core import InputError, TrainingError
from msrl_core.arrays import Array, as_array
from msrl_core.environment import Environment, Step, copy_seed, read_settings
from msrl_core.notices import log
from msrl_envs_smac.connection import Connection
from msrl_envs_smac.interface import declare_spaces, illegal_action, outcome, team_config
from msrl_envs_smac.settings import GameConfig

PREFIX = "smac:"
MOST_CRASHES = 3
"""Crashes without a finished battle between them, after which there is no point in launching the game again."""


class StarCraft2Environment(Environment):
    """Adapts the real SMAC, which runs in a worker process. The first `reset` launches the game.

    Args:
        params: `name` (a map, with or without `smac:`) or `sc2_args["map_name"]`, optionally `seed`, and the settings
            of `GameConfig`.
        env_id: Which copy this is. The game's seed is `seed + 1000 * env_id`.
    """

    uses_global_random = False
    Config = GameConfig
    _steps: int | None  # in the battle under way, if there is one
    _finished_one: bool  # since the game was launched
    _needs_relaunch: bool  # after a crash or a new seed

    def __init__(self, params: Mapping[str, Any], env_id: int = 0) -> None:
        settings = read_settings(GameConfig, params)
        python = settings.python or os.environ.get("MSRL_SMAC_PYTHON") or sys.executable
        self._python = str(Path(python).expanduser())
        names = {str(params.get("name", "")).removeprefix(PREFIX), str(settings.sc2_args.get("map_name", ""))} - {""}
        if len(names) != 1:
            raise InputError(f"The environment names the maps {sorted(names)}. Name exactly one, as in smac:2s3z.")
        # `continuing_episode` only makes SMAC say that an episode ran out of time.
        self._arguments = {**settings.sc2_args, "map_name": names.pop(), "continuing_episode": True}
        self._env_id = env_id
        self._seed = copy_seed(settings.sc2_args.get("seed", params.get("seed")), env_id)
        self._connect()
        sizes = self._game.sizes
        declare_spaces(self, sizes["n_agents"], sizes["n_actions"], sizes["obs_shape"], sizes["state_shape"])
        self._limit: int = sizes["episode_limit"]
        self._state = self.observation_space.zeros()
        self._mask = np.zeros((sizes["n_agents"], sizes["n_actions"]), np.bool_)
        self._global_state = np.zeros(sizes["state_shape"], np.float32)
        self._score = (False, 0, 0)
        self._crashes = 0

    @property
    def config(self) -> Mapping[str, Any]:
        return team_config(self, self._limit)

    def reset(self) -> Array:
        if self._steps == 0 and not self._needs_relaunch:
            return self._state  # SMAC does not cope with two resets in a row.
        while True:
            # Until a battle has finished, each of SMAC's resets launches another game and shrinks all later rewards.
            if self._needs_relaunch or (self._steps is not None and not self._finished_one):
                self._game.close()
                self._connect()
            if (reply := self._game.ask("reset")) is not None:
                break
            self._note_crash()
        self._steps, self._score = 0, (False, 0, 0)
        return self._show(reply)

    def step(self, action: Any) -> Step:
        """Take one action for each agent. A crash of the game truncates the episode, and sets `info["crashed"]`."""
        actions = self._checked(action)
        assert self._steps is not None
        self._steps += 1
        reply = self._game.ask("step", actions)
        if reply is None:
            self._note_crash()
            reward, done, truncated, info = 0.0, True, True, outcome(*self._score) | {"crashed": True}
        else:
            self._show(reply)
            reward, done, given = float(reply["reward"]), bool(reply["done"]), reply["info"]
            self._score = (bool(given["battle_won"]), given["dead_allies"], given["dead_enemies"])
            truncated, info = bool(given.get("episode_limit")), outcome(*self._score) if done else {}
            if done:
                self._finished_one, self._crashes = True, 0
        if done:
            self._steps = None
        return Step(self._state, reward, done, truncated, info, mask=self._mask, global_state=self._global_state)

    def get_step_info(self) -> tuple[bool, int, int]:
        """Return `battle_won, dead_allies, dead_enemies` as of the last step."""
        return self._score

    def action_mask(self) -> Array:
        return self._mask

    def global_state(self) -> Array:
        return self._global_state

    def seed(self, seed: int) -> None:
        """Set the seed. SMAC takes one only at launch, so the next `reset` relaunches the game."""
        self._seed, self._needs_relaunch = copy_seed(seed, self._env_id), True

    def close(self) -> None:
        self._game.close()

    def _connect(self) -> None:
        seed = None if self._seed is None else self._seed % 2**32
        self._game = Connection(self._python, {**self._arguments, "seed": seed})
        self._seed = None if seed is None else seed + 1  # A game launched again must not repeat its battles.
        self._needs_relaunch = self._finished_one = False
        self._steps = None

    def _checked(self, action: Any) -> list[int]:
        if self._steps is None:
            raise InputError("No battle is under way. Call `reset` first.")
        actions, space = as_array(action), self.action_space
        if actions.shape not in (space.shape, (*space.shape, 1)) or actions.dtype.kind not in "iuf":
            raise InputError(f"The actions are {action!r:.200}. Give a number for each agent, in shape {space.shape}.")
        for agent, (chosen, mask) in enumerate(zip(actions.flat, self._mask, strict=True)):
            if chosen not in np.flatnonzero(mask):
                raise illegal_action(f"Agent {agent}", chosen, mask)
        return actions.reshape(-1).astype(int).tolist()

    def _show(self, reply: Mapping[str, Any]) -> Array:
        state, mask, global_state = reply["view"]
        self._state, self._mask = np.array(state, np.float32), np.array(mask, np.bool_)
        self._global_state = np.array(global_state, np.float32)
        return self._state

    def _note_crash(self) -> None:
        self._needs_relaunch, self._crashes = True, self._crashes + 1
        if self._crashes >= MOST_CRASHES:
            raise TrainingError(
                f"StarCraft II crashed {self._crashes} times without finishing a battle. Check that it runs with SMAC "
                f"alone. The end of its output: {self._game.last_output()}"
            )
        log.warning(
            "StarCraft II crashed in copy %d. Its battle is cut short, and the game starts again.", self._env_id
        )

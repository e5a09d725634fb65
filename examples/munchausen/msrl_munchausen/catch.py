"""Catch: a ball falls one row a step, and a paddle on the bottom row moves left, stays or moves right."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from msrl_core import setting
from msrl_core.arrays import Array
from msrl_core.environment import Environment, Space, Step, copy_seed, read_settings


@attrs.frozen(kw_only=True)
class CatchConfig:
    rows: int = setting(10, "The height of the board. An episode lasts one step less.", at_least=2, at_most=100)
    columns: int = setting(5, "The width of the board.", at_least=2, at_most=100)


class Catch(Environment):
    """The observation is the board. The last step pays 1 for a catch and -1 for a miss."""

    Config = CatchConfig
    action_space = Space((), np.int32, 0, 3)
    restorable = True

    def __init__(self, params: Mapping[str, Any], env_id: int = 0) -> None:
        settings = read_settings(CatchConfig, params)
        self.rows, self.columns, self.env_id = settings.rows, settings.columns, env_id
        self.observation_space = Space((self.rows, self.columns), np.float32, 0, 1)
        self.ball, self.paddle = np.zeros(2, np.int64), np.zeros((), np.int64)
        self.seed(params.get("seed"))

    def seed(self, seed: int | None) -> None:
        self.random = np.random.default_rng(copy_seed(seed, self.env_id))

    def reset(self) -> Array:
        self.ball[...], self.paddle[...] = (0, self.random.integers(self.columns)), self.columns // 2
        return self._board()

    def step(self, action: int) -> Step:
        self.paddle[...] = min(max(self.paddle + action - 1, 0), self.columns - 1)
        self.ball[0] += 1
        if self.ball[0] < self.rows - 1:
            return Step(self._board(), 0.0, done=False)
        return Step(self._board(), 1.0 if self.paddle == self.ball[1] else -1.0, done=True)

    def state_parts(self) -> Mapping[str, Any]:
        return {"ball": self.ball, "paddle": self.paddle, "random": self.random}

    def _board(self) -> Array:
        board = np.zeros((self.rows, self.columns), np.float32)
        board[tuple(self.ball)] = board[-1, self.paddle] = 1
        return board

"""Grid worlds, stepped from a table of outcomes. An observation is `row * columns + column`."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from msrl_core.arrays import Array
from msrl_core.environment import Space
from msrl_envs_classic.settings import MAPS, CliffWalkingConfig, FrozenLakeConfig
from msrl_envs_classic.twin import Twin
from msrl_envs_compiled import Dynamics

UP, RIGHT, DOWN, LEFT = (-1, 0), (0, 1), (1, 0), (0, -1)


def _reset(walker: Any, world: Any, rng: Generator) -> int:
    cell = walker.physics[0] = world.starts[int(rng.random() * len(world.starts))]
    return cell


def _step(walker: Any, action: int, world: Any, rng: Generator) -> tuple[int, int, bool]:
    outcome = world.outcomes[int(walker.physics[0]), action, int(rng.random() * world.outcomes.shape[2])]
    walker.physics[0] = outcome[0]
    return outcome[0], outcome[1], outcome[2] != 0


class GridWorld(Twin):
    """A walk over S (start) and F (free) cells. G (goal) and H (hole) end it; C (cliff) leads back to the start.

    Attributes:
        outcomes: For each cell and action, its equally likely results as `(next cell, reward, terminated)`.
    """

    action_space = Space((), np.int32, 0, 4)
    _size = 1
    dynamics = Dynamics(_reset, _step)
    _scene, _fps = "grid", 4
    _moves: ClassVar[Sequence[tuple[int, int]]]
    _rewards: ClassVar[Mapping[str, int]]

    def _map(self, settings: Any) -> Sequence[str]:
        raise NotImplementedError

    def prepare(self, settings: Any) -> Mapping[str, Array]:
        self._cells = list(self._map(settings))
        letters = "".join(self._cells)
        self.observation_space = Space((), np.int32, 0, len(letters))
        slips = (-1, 0, 1) if settings.is_slippery else (0,)
        directions = [(action + slip) % 4 for action in range(4) for slip in slips]
        outcomes = [self._outcome(letters, cell, way) for cell in range(len(letters)) for way in directions]
        self.outcomes = np.array(outcomes, np.int32).reshape(len(letters), 4, len(slips), 3)
        return {"starts": np.flatnonzero([letter == "S" for letter in letters]), "outcomes": self.outcomes}

    def _outcome(self, letters: str, cell: int, direction: int) -> tuple[int, int, bool]:
        if letters[cell] in "GH":
            return cell, 0, True
        rows, columns = len(self._cells), len(self._cells[0])
        down, right = self._moves[direction]
        row, column = cell // columns + down, cell % columns + right
        target = row * columns + column if 0 <= row < rows and 0 <= column < columns else cell
        letter = letters[target]
        return letters.index("S") if letter == "C" else target, self._rewards[letter], letter in "GH"

    @property
    def config(self) -> Mapping[str, Any]:
        """Adds `grid` (rows, columns), `cells` (a string for each row) and `moves` (each action's row, column step)."""
        grid = len(self._cells), len(self._cells[0])
        return {**super().config, "grid": grid, "cells": list(self._cells), "moves": list(self._moves)}


class CliffWalking(GridWorld):
    """CliffWalking-v1: example 6.6 of Sutton and Barto (2018). It has no time limit."""

    Config = CliffWalkingConfig
    _moves = (UP, RIGHT, DOWN, LEFT)
    _rewards: ClassVar = {"S": -1, "F": -1, "G": -1, "C": -100}

    def _map(self, settings: CliffWalkingConfig) -> Sequence[str]:
        return ["F" * 12] * 3 + ["S" + "C" * 10 + "G"]


class FrozenLake(GridWorld):
    """FrozenLake-v1: cross the ice to the goal, past the holes."""

    Config = FrozenLakeConfig
    episode_limit = 100
    _moves = (LEFT, DOWN, RIGHT, UP)
    _rewards: ClassVar = {"S": 0, "F": 0, "H": 0, "G": 1}
    _map_name = "4x4"

    def _map(self, settings: FrozenLakeConfig) -> Sequence[str]:
        return settings.desc or MAPS[settings.map_name or self._map_name]


class FrozenLake8x8(FrozenLake):
    """FrozenLake8x8-v1: the larger lake, in longer episodes."""

    episode_limit = 200
    _map_name = "8x8"

"""What the search needs of an environment, and a step to search with that leaves it untouched."""

import copy
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array, as_array
from msrl_core.environment import GAME_OVER


class Game(Protocol):
    """A game without chance in which one player moves at a time, in any order. Results may be arrays or Tensors."""

    def step(self, action: Any) -> Any:
        """Take int32 `[1]`, and return `(state, each player's reward for this move, done)`."""

    def save(self) -> Any:
        """Return the position."""

    def load(self, state: Any) -> Any:
        """Go back to a position that `save` gave."""

    def legal_action(self) -> Any:
        """Return `[actions]`, with `k` at index `k` if that move is legal and -1 if not."""

    def current_player(self) -> Any:
        """Return whose turn it is, from 0."""

    def is_terminal(self) -> Any:
        """Return whether the game is over."""

    def total_num_player(self) -> Any:
        """Return the number of players."""

    def max_utility(self) -> Any:
        """Return the most that a player can gain from any position on, or infinity."""


def missing_methods(env: Any, *more: str) -> list[str]:
    """Name the methods of `Game`, and those of `more`, that an object or class lacks."""
    return [name for name in (*vars(Game), *more) if not name.startswith("_") and not hasattr(env, name)]


def scalar(value: Any) -> Any:
    """Return the one number in an array or Tensor."""
    return as_array(value).item()


class PythonStep:
    """Plays on a copy of `env`, in the manner of a compiled step. Its `position` is 0 at the root and 1 elsewhere."""

    def __init__(self, env: Game) -> None:
        try:
            self._env = copy.deepcopy(env)
        except TypeError as error:
            raise InputError(
                f"The search plays on a copy, but a {type(env).__name__} cannot be copied: {error}. "
                "Give it a `__deepcopy__` that builds another."
            ) from None
        self._root, self._players = copy.deepcopy(env.save()), int(scalar(env.total_num_player()))
        self.arguments = np.zeros(1, np.int64), np.zeros(1, np.int32), np.zeros(self._players), self._legal(env)

    def __call__(self, position: Array, action: Array, reward: Array, mask: Array) -> int:
        env = self._env
        if not position[0]:
            env.load(copy.deepcopy(self._root))
            position[0] = 1
        _, rewards, done = env.step(action.copy())
        reward[:] = self._by_player(rewards, "`step`")
        if scalar(done):
            return GAME_OVER
        mask[:], player = self._legal(env), int(scalar(env.current_player()))
        if not 0 <= player < self._players:
            raise InputError(f"`current_player` gave {player}. Number the {self._players} players from 0.")
        return player

    def estimator(self, simulation: Callable[[Any], Any], returns: Array) -> Callable[[], Any]:
        """Return a call that adds to `returns` what `simulation` makes of the copy's position."""
        return lambda: np.add(returns, self._by_player(simulation(self._env), "`simulation`"), out=returns)

    def _by_player(self, values: Any, source: str) -> Array:
        rewards = as_array(values).reshape(-1)
        if len(rewards) != self._players or not np.isfinite(rewards).all():
            raise InputError(f"{source} gave {rewards}. Give a finite number for each of the {self._players} players.")
        return rewards

    @staticmethod
    def _legal(env: Game) -> Array:
        legal = as_array(env.legal_action()).reshape(-1)
        if not np.all((legal == -1) | (legal == np.arange(len(legal)))):
            raise InputError(f"`legal_action` gave {legal}. Put k at index k if that move is legal, and -1 if not.")
        return legal >= 0

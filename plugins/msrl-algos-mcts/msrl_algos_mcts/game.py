"""The interface that tree search needs of a game, and helpers that play on a copy of it."""

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array, as_array
from msrl_core.environment import GAME_OVER, Space

__all__ = [
    "Game",
    "build_game",
    "copy_game",
    "legal_mask",
    "missing_methods",
    "observation_space",
    "observe",
    "play_move",
    "scalar",
]


class Game(Protocol):
    """The protocol of a deterministic game in which one player moves at a time. Results may be arrays or Tensors."""

    def step(self, action: Any) -> Any:
        """Take the move's number, and return `(state, each player's reward for this move, done)`."""

    def save(self) -> Any:
        """Return the current position, in a form that `load` takes."""

    def load(self, state: Any) -> Any:
        """Restore a position that `save` returned."""

    def legal_action(self) -> Any:
        """Return `[actions]`, with `k` at index `k` if that move is legal and -1 if not."""

    def current_player(self) -> Any:
        """Return whose turn it is, from 0."""

    def is_terminal(self) -> Any:
        """Return whether the game is over."""

    def total_num_player(self) -> Any:
        """Return the number of players."""

    def max_utility(self) -> Any:
        """Return an upper bound on a player's return from any position on. It may be infinity."""


class _Move(np.int32):
    """A move's number. A game that is also an environment, whose actions have the shape `[1]`, may read `move[0]`."""

    def __getitem__(self, index: Any) -> Any:
        return np.array([self])[index]


def build_game(cls: Any, params: Mapping[str, Any]) -> Any:
    """Build a game, as `cls(params, 0)`."""
    try:
        inspect.signature(cls).bind(params, 0)
    except TypeError:
        raise InputError(f"A game is built as {cls.__name__}(params, env_id). Let `__init__` take those.") from None
    return cls(params, 0)


def missing_methods(env: Any, *more: str) -> list[str]:
    """Return the names of the methods of `Game`, and of `more`, that an object or class lacks."""
    return [name for name in (*vars(Game), *more) if not name.startswith("_") and not hasattr(env, name)]


def check_searchable(game: Any) -> None:
    """Refuse an object that lacks methods of `Game`."""
    if missing := missing_methods(game):
        raise InputError(f"A {type(game).__name__} cannot be searched. Give it the methods {', '.join(missing)}.")


def check_not_over(game: Game) -> None:
    """Refuse a position that has no move to search for."""
    if scalar(game.is_terminal()):
        raise InputError("The game is over, so there is no move to find. Call `reset` or `load` first.")


def scalar(value: Any) -> Any:
    """Return the one number in an array or Tensor."""
    return as_array(value).item()


def observe(game: Any) -> Array:
    """Return what a network sees: the game's `observe()`, or else the numbers in `save()` and the turn, one-hot."""
    source = "observe" if hasattr(game, "observe") else "save"
    seen = getattr(game, source)()
    try:
        if source == "observe":
            return _as_numbers(seen)
        turn = np.arange(int(scalar(game.total_num_player()))) == scalar(game.current_player())
        return np.concatenate([*_flattened(seen), turn], dtype=np.float32)
    except (TypeError, ValueError):
        raise InputError(
            f"A network needs numbers, but `{source}` gave {seen!r:.200}. Give {type(game).__name__} a method "
            "`observe` that returns the position as one array of numbers."
        ) from None


def observation_space(game: Any) -> Space:
    """Return the space of unbounded numbers that has the shape of `observe(game)`."""
    return Space(observe(game).shape, np.float32)


def _as_numbers(value: Any) -> Array:
    array = np.atleast_1d(as_array(value))
    if array.dtype.kind not in "biuf":
        raise TypeError
    return array


def _flattened(value: Any) -> list[Array]:
    if isinstance(value, tuple | list | dict):
        return [part for each in (value.values() if isinstance(value, dict) else value) for part in _flattened(each)]
    return [_as_numbers(value).ravel()]


def copy_game(env: Any) -> Any:
    """Return a copy of `env` to play on."""
    try:
        return copy.deepcopy(env)
    except TypeError as error:
        raise InputError(
            f"The search plays on a copy, but a {type(env).__name__} cannot be copied: {error}. "
            "Give it a `__deepcopy__` that builds another."
        ) from None


def legal_mask(env: Game) -> Array:
    """Return which moves are legal, as booleans."""
    legal = as_array(env.legal_action()).reshape(-1)
    if not np.all((legal == -1) | (legal == np.arange(len(legal)))):
        raise InputError(f"`legal_action` gave {legal}. Put k at index k if that move is legal, and -1 if not.")
    return legal >= 0


def player_to_move(env: Game, players: int) -> int:
    """Return whose turn it is."""
    player = int(scalar(env.current_player()))
    if not 0 <= player < players:
        raise InputError(f"`current_player` gave {player}. Number the {players} players from 0.")
    return player


def play_move(env: Game, action: Array, reward: Array, mask: Array) -> int:
    """Step `env` as a compiled step would: write `reward` and `mask`, and return the player to move or `GAME_OVER`."""
    result = env.step(_Move(action.item()))
    try:
        _, rewards, done = result
    except (TypeError, ValueError):
        raise InputError(
            f"`step` gave {result!r:.200}. Return three things: the position, each player's reward, and whether the "
            "game is over."
        ) from None
    reward[:] = _by_player(rewards, len(reward), "`step`")
    if scalar(done):
        return GAME_OVER
    if len(legal := legal_mask(env)) != len(mask):
        raise InputError(
            f"`legal_action` gave {len(mask)} entries, and later {len(legal)}. Always give one for each action, "
            "with -1 for a move that is not legal."
        )
    mask[:] = legal
    return player_to_move(env, len(reward))


def _by_player(values: Any, players: int, source: str) -> Array:
    rewards = as_array(values).reshape(-1)
    if len(rewards) != players or not np.isfinite(rewards).all():
        raise InputError(f"{source} gave {rewards}. Give a finite reward for each of the {players} players.")
    return rewards


class PythonStep:
    """Plays on a copy of `env`, in the manner of a compiled step. Its `position` is 0 at the root and 1 elsewhere."""

    def __init__(self, env: Game) -> None:
        self._env = copy_game(env)
        self._root, self._players = copy.deepcopy(env.save()), int(scalar(env.total_num_player()))
        self.arguments = np.zeros(1, np.int64), np.zeros(1, np.int32), np.zeros(self._players), legal_mask(env)

    def __call__(self, position: Array, action: Array, reward: Array, mask: Array) -> int:
        if not position[0]:
            self._env.load(copy.deepcopy(self._root))
            position[0] = 1
        return play_move(self._env, action, reward, mask)

    def estimator(self, simulation: Callable[[Any], Any], returns: Array) -> Callable[[], Any]:
        """Return a call that adds to `returns` what `simulation` makes of the copy's position."""
        return lambda: np.add(returns, _by_player(simulation(self._env), self._players, "`simulation`"), out=returns)

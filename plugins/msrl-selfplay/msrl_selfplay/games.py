"""One turn-based game as an environment, and the adapter for a class with the methods that tree search needs."""

from collections.abc import Mapping
from typing import Any, Protocol

import attrs
import numpy as np

from msrl_algos_mcts.game import build_game, legal_mask, observation_space, observe, play_move, scalar
from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.environment import GAME_OVER, BaseSpace, Environment, Space, Step, copy_seed
from msrl_core.environment.randomness import reseed_generators
from msrl_core.registry import import_path
from msrl_envs_common.attributes import set_attribute


class TurnEnvironment(Protocol):
    """An `Environment` in which one player moves at a time, with the same spaces for each.

    `reset`, `step` and `action_mask` speak of the player to move, and `step` gives every player's reward. Its `config`
    has `seats`, the players' names, and `hidden_information`. After `seed`, the same moves give the same games.
    """

    observation_space: BaseSpace

    def current_player(self) -> int:
        """Return whose turn it is, from 0."""

    def final_view(self, player: int) -> tuple[Any, Mapping[str, Any]]:
        """Return the observation and the `info` with which the game has ended for `player`."""


class GameEnvironment(Environment):
    """The `TurnEnvironment` of a game's class, which is `params["game"]`.

    Attributes:
        game: The instance that is played.
    """

    def __init__(self, params: Mapping[str, Any], env_id: int = 0) -> None:
        self._env_id, self.game = env_id, new_game(params["game"], params)
        self._mask, self._player = legal_mask(self.game), 0
        self._reward = np.zeros(int(scalar(self.game.total_num_player())))
        self.observation_space, self.mask_space = observation_space(self.game), Space(len(self._mask), np.bool_)
        self.action_space = Space((), np.int32, 0, len(self._mask))
        self.uses_global_random = getattr(self.game, "uses_global_random", True)

    @property
    def config(self) -> Mapping[str, Any]:
        seats = getattr(self.game, "player_names", [f"player_{index}" for index in range(len(self._reward))])
        hidden = getattr(self.game, "hidden_information", False)
        return {"seats": list(seats), "hidden_information": hidden, "game": import_path(type(self.game))}

    def reset(self) -> Array:
        self.game.reset()
        self._mask[:], self._player = legal_mask(self.game), int(scalar(self.game.current_player()))
        if scalar(self.game.is_terminal()) or not 0 <= self._player < len(self._reward):
            raise InputError(f"After `reset`, one of the {len(self._reward)} players, counted from 0, must be to move.")
        return observe(self.game)

    def step(self, action: Any) -> Step:
        self._player = play_move(self.game, np.array([action], np.int32), self._reward, self._mask)
        over = self._player == GAME_OVER
        return Step(None if over else observe(self.game), self._reward, over)

    def action_mask(self) -> Array:
        if not self._mask.any():
            raise InputError("The game is not over, but has no legal move. End it there, or allow a move that passes.")
        return self._mask

    def current_player(self) -> int:
        """Return whose turn it is."""
        return self._player

    def final_view(self, player: int) -> tuple[Array, Mapping[str, Any]]:
        """Return the last position. A game has one observation of it, whoever asks."""
        return observe(self.game), {}

    def seed(self, seed: int) -> None:
        own = copy_seed(seed, self._env_id)
        if callable(getattr(self.game, "seed", None)):
            self.game.seed(own)
        else:
            reseed_generators(self.game, own)

    def set_attr(self, name: str, value: Any) -> None:
        set_attribute([self.game], name, value)

    def render(self) -> Array:
        return render(self.game)

    def close(self) -> None:
        getattr(self.game, "close", lambda: None)()


def new_game(cls: type, params: Mapping[str, Any]) -> Any:
    """Return a game at its start. It is given `name`, `seed` and those of `params` that its `Config` declares."""
    config = getattr(cls, "Config", None)
    own = {
        key: params[key] for key in ("name", "seed", *(attrs.fields_dict(config) if config else ())) if key in params
    }
    game = build_game(cls, own)
    game.reset()
    return game


def count_players(cls: type, params: Mapping[str, Any]) -> int:
    """Return how many players a game has with these settings."""
    game = GameEnvironment({"seed": 0, **params, "game": cls})
    game.close()
    return len(game.config["seats"])


def render(game: Any) -> Array:
    """Return the game's picture."""
    if not hasattr(game, "render"):
        raise InputError(f"{type(game).__name__} does not render. Give it a `render` that returns an RGB frame.")
    return game.render()

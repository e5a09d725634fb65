"""The games of self-play that are under way."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_algos_mcts.positions import Positions
from msrl_core.arrays import Array
from msrl_core.environment import GAME_OVER
from msrl_core.state import State, Stateful


class Games(Stateful):
    """`count` games in the first slots of `positions`. A checkpoint holds their moves, so a position may be any object.

    Args:
        start: A game in its first position.

    Attributes:
        lengths: The moves made in each game.
        scores: The rewards of each game's players so far.
    """

    def __init__(self, positions: Positions, start: Any, count: int, max_moves: int) -> None:
        self._positions, self._start, self.every = positions, start, np.arange(count, dtype=np.int32)
        self._history, self.lengths = np.zeros((count, max_moves), np.int32), np.zeros(count, np.int64)
        self.scores = np.zeros((count, positions.rewards.shape[1]))
        self.restart(self.every)

    def restart(self, games: Array) -> None:
        """Put these games back to the start."""
        self._positions.put(games, self._start)
        self.lengths[games] = self.scores[games] = 0

    def move(self, games: Array, actions: Array) -> None:
        """Make a legal move in each of these games."""
        moves = np.empty((len(games), 3), np.int32)
        moves[:, 0], moves[:, 1], moves[:, 2] = games, actions, games
        self._positions.step(moves)
        self._history[games, self.lengths[games]] = actions
        self.lengths[games] += 1
        self.scores[games] += self._positions.rewards[games]

    def random_actions(self, games: Array, generator: np.random.Generator) -> Array:
        """Draw a legal move for each of these games."""
        masks = self._positions.masks[games]
        return (masks + generator.random(masks.shape)).argmax(1)

    def are_over(self, games: Array) -> Array:
        """Return which of these games have ended, or have reached `max_moves`."""
        return (self._positions.movers[games] == GAME_OVER) | (self.lengths[games] == self._history.shape[1])

    def open_at_random(self, games: Array, most: int, generator: np.random.Generator) -> None:
        """Restart these games with 0 to `most` random moves each. One that ends on the way is drawn again."""
        while len(games):
            self.restart(games)
            moving, wanted = games, generator.integers(0, most + 1, len(games))
            for made in range(wanted.max()):
                goes_on = (wanted > made) & ~self.are_over(moving)
                moving, wanted = moving[goes_on], wanted[goes_on]
                if not len(moving):
                    break
                self.move(moving, self.random_actions(moving, generator))
            games = games[self.are_over(games)]
            most //= 2  # so that even a game of one move soon opens

    def state_parts(self) -> Mapping[str, Any]:
        return {"history": self._history[:, : self.lengths.max()], "lengths": self.lengths}

    def restore_state(self, state: State) -> None:
        self.restart(self.every)
        for made, actions in enumerate(state["history"].T):
            moving = self.every[state["lengths"] > made]
            self.move(moving, actions[moving])

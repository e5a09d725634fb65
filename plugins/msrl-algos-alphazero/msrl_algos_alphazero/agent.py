"""The trained agent, which plays with its network alone or with a search."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msrl_algos_mcts import GumbelSearch
from msrl_algos_mcts.game import legal_mask, observe, scalar
from msrl_algos_mcts.trained import check_fit
from msrl_core.arrays import Array
from msrl_core.engine import Bound
from msrl_evaluation.agents import BoundAgent, View, padded_size

__all__ = ["SearchAgent"]

_MOST_TREES, _MOST_SLOTS = 256, 1 << 18


class SearchAgent(BoundAgent):
    """A trained AlphaZero agent. `predict` and `policy` use the network alone, and `moves` runs a tree search.

    Attributes:
        simulations: For each move. It starts as `algorithm.eval_simulations`. With 0 the network plays alone.
    """

    searches = True

    def __init__(
        self, plain: BoundAgent, make_search: Callable[[Any, int, int], GumbelSearch], simulations: int
    ) -> None:
        super().__init__(plain.spaces)
        self._plain, self._make_search, self.simulations = plain, make_search, simulations
        self.stochastic = plain.stochastic
        self._search: GumbelSearch | None = None
        self._searched: tuple[type, int] | None = None

    def policy(self) -> Any:
        return self._plain.policy()

    def distribution(self) -> Any:
        return self._plain.distribution()

    def bind(self, query: str, view: View, into: Array | None = None) -> Bound:
        return self._plain.bind(query, view, into)

    def moves(self, games: Sequence[Any]) -> Array:
        """Return the best move in each game, as int32, or 0 where it is over. The games are left as they are."""
        rows = [row for row, game in enumerate(games) if not scalar(game.is_terminal())]
        actions, going = np.zeros(len(games), np.int32), [games[row] for row in rows]
        if going:
            check_fit(going[0], self.spaces, "The agent")
            actions[rows] = self._with_search(going) if self.simulations else self._without_search(going)
        return actions

    def _without_search(self, games: Sequence[Any]) -> Array:
        return self.predict(np.stack([observe(game) for game in games]), np.stack([legal_mask(game) for game in games]))

    def _with_search(self, games: Sequence[Any]) -> Array:
        trees = min(padded_size(len(games)), _MOST_TREES, max(_MOST_SLOTS // max(self.simulations, 1), 1))
        with self._lock:
            search, key = self._search, (type(games[0]), self.simulations)
            if search is None or key != self._searched or len(search.noise) < trees:
                search = self._search = self._make_search(games[0], trees, self.simulations)
                self._searched = key
            starts = range(0, len(games), trees)
            return np.concatenate([search.search(games[start : start + trees]).actions for start in starts])

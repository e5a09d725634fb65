"""Batched tree search, with a network that evaluates the leaves of many trees at once."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msrl_algos_mcts import gumbel, tree
from msrl_algos_mcts.game import Game, check_searchable, legal_mask, observation_space, scalar
from msrl_algos_mcts.gumbel import Conclusions, Forest
from msrl_algos_mcts.positions import make_positions
from msrl_core import InputError
from msrl_core.arrays import Array, zeros
from msrl_core.environment import Space
from msrl_core.kernels import Call
from msrl_core.system.memory import require_memory

__all__ = ["Conclusions", "GumbelSearch", "Network"]

Network = Callable[[Array, Array, Array, Array], Call]
"""Binds a network to the arrays `(observations, masks, priors, values)`, and returns a function that runs it.

That function computes the last two arrays from the first two. `values` has each player's expected return, beginning
with the player to move.
"""
_BATCH_SIZES, _LEAST_BATCH = 4, 16


class GumbelSearch:
    """Gumbel search with a solver, on `trees` positions of one game.

    Args:
        game: A `Game`, which is copied and never changed.
        network: Evaluates leaves. It is bound to a few batch sizes, since solved trees drop out of the batch.
        simulations: The maximum number of simulations in each tree.
        considered: The most moves that are tried at a root.
        value_scale: The weight of the search's Q-values relative to the prior logits.
        lookahead: Whether to try each move at a new leaf, and solve the leaf if one ends the game with `max_utility()`.
            That saves network calls, and suits a game whose step is cheap.
        space: The observation space. By default float32, in the shape that the game gives.

    Attributes:
        positions: Where the positions are. The root of tree `t` is slot `t`.
        noise: `[trees, actions]`, added to the roots' logits. Gumbel noise explores, and zeros give the best move.
    """

    def __init__(
        self,
        game: Game,
        network: Network,
        *,
        trees: int = 1,
        simulations: int = 32,
        considered: int = 16,
        value_scale: float = 0.1,
        lookahead: bool = False,
        space: Space | None = None,
    ) -> None:
        check_searchable(game)
        for name, value in (("trees", trees), ("simulations", simulations), ("considered", considered)):
            if not (isinstance(value, int | np.integer) and value >= 1):
                raise InputError(f"{name} is {value!r}. Give a whole number of at least 1.")
        actions, players = len(legal_mask(game)), int(scalar(game.total_num_player()))
        slots, size = trees * (1 + simulations), 1 + (1 + simulations) * actions
        needed = trees * size * (tree.NODE.itemsize + 8 + 8 * players) + slots * (actions + 24 * players + 64)
        what = f"Searching {trees:,} positions with {simulations:,} simulations each"
        require_memory(needed if max(size, slots) < 2**31 else 1 << 62, what, "Run fewer simulations, or fewer games.")
        positions = self.positions = make_positions(game, slots)
        self.noise = np.zeros((trees, actions))
        forest = self._forest = Forest(
            np.zeros((trees, size), tree.NODE), np.zeros((trees, size, players)),
            np.zeros((trees, size), np.float32), np.zeros((trees, size), np.int32), np.zeros(trees, np.int64),
            self.noise, np.zeros((trees, actions, players)),
            gumbel.halving_schedule(min(considered, actions), simulations),
            positions.movers, positions.masks, positions.rewards,
            np.zeros((slots, players)), np.zeros((slots, players)),
            np.zeros((trees, 3), np.int32), np.zeros((trees, 2), np.int32), np.zeros(trees, np.int32),
            ~zeros((trees, actions), np.bool_), zeros((trees, actions)), zeros((trees, players)),
            np.zeros(actions), float(scalar(game.max_utility())), float(value_scale),
        )  # fmt: skip
        self._found = Conclusions(
            np.zeros(trees, np.int32), zeros((trees, actions)), np.zeros((trees, players)), np.zeros((trees, players)),
            np.zeros(trees, np.bool_),
        )  # fmt: skip
        self._decisive = forest.max_utility if lookahead else math.inf
        self._observations = (space or observation_space(game)).zeros(trees)
        self._network, self._evaluators = network, dict[int, Call]()
        self._plant, self._grow, self._select, self._gather = (
            _taking_a_count(kernel, forest) for kernel in (gumbel.plant, gumbel.grow, gumbel.select, gumbel.gather)
        )
        self._conclude = _taking_a_count(gumbel.conclude, forest, self._found)

    def search(self, games: Sequence[Game]) -> Conclusions:
        """Search the positions of up to `trees` games, which are left as they are."""
        if len(games) > len(self.noise):
            raise InputError(f"There are {len(games)} games, but trees={len(self.noise)}. Ask for as many trees.")
        for slot, game in enumerate(games):
            self.positions.put([slot], game)
        return Conclusions(*(array.copy() for array in self.search_roots(len(games))))

    def search_roots(self, trees: int) -> Conclusions:
        """Search the positions in the first `trees` slots. The next search overwrites the result."""
        self._plant(trees)
        self._evaluate(trees)
        while moves := self._select(trees):
            self.positions.step(self._forest.moves[:moves], self._decisive)
            self._evaluate(self._gather(moves))
        self._conclude(trees)
        return Conclusions(*(array[:trees] for array in self._found))

    def _evaluate(self, rows: int) -> None:
        if not rows:
            return
        forest, trees = self._forest, len(self.noise)
        self.positions.observe(forest.batch_slots[:rows], self._observations)
        grain = max(-(-trees // _BATCH_SIZES), _LEAST_BATCH)
        size = min(-(-rows // grain) * grain, trees)
        if size not in self._evaluators:
            arrays = self._observations, forest.batch_masks, forest.batch_priors, forest.batch_values
            self._evaluators[size] = self._network(*(array[:size] for array in arrays))
        self._evaluators[size]()
        if not np.isfinite(forest.batch_values[:rows].sum() + forest.batch_priors[:rows].sum()):
            raise InputError("The network evaluated a position as NaN or infinite. Check that observations are finite.")
        self._grow(rows)


def _taking_a_count(kernel: Any, *arguments: Any) -> Callable[[int], int]:
    """Return `kernel(*arguments, count)` as a function of the count, with type dispatch already done."""
    compiled = tree.specialized(kernel, *arguments, 0)
    return lambda count: compiled(*arguments, count)

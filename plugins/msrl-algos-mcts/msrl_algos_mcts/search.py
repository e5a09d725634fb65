"""`MCTS`: searches the position that an environment is in."""

import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from msrl_algos_mcts import tree
from msrl_algos_mcts.game import Game, PythonStep, check_not_over, check_searchable, scalar
from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.environment import CompiledStep
from msrl_core.kernels import streams
from msrl_core.system.memory import require_memory

_SLICE = 20_000
"""Simulations between returns to Python, where Ctrl-C is noticed."""


@attrs.frozen(eq=False)
class Analysis:
    """The statistics of a tree search. Each array has an entry for each action.

    Attributes:
        simulations: How many were run: fewer than `max_iteration` if the position was solved.
        visits: How many of them began with each move.
        values: The return of the player to move after each: exact if `solved`, otherwise the mean, or NaN if untried.
        solved: Which moves have a proven value.
        outcome: Each player's return under best play, or None if that is not proven.
    """

    simulations: int
    visits: Array
    values: Array
    solved: Array
    outcome: Array | None


class MCTS:
    """Monte Carlo tree search (UCT) with a solver. Each search starts from `env`'s position, and leaves it unchanged.

    Args:
        env: A `Game`. The search is compiled if it also has a `compiled_step`.
        max_iteration: The most simulations in one search.
        exploration: The `c` of `mean + c * sqrt(ln(parent's visits) / visits)`. It should grow with the rewards.
        seed: Seeds the playouts.
        simulation: Takes a copy of `env` at a new leaf, on which it may play, and returns what each player can still
            expect to gain. By default, one random playout. With it the search runs in Python.
    """

    def __init__(
        self,
        env: Game,
        *,
        max_iteration: int = 10_000,
        exploration: float = 2.0,
        seed: int | None = None,
        simulation: Callable[[Any], Any] | None = None,
    ) -> None:
        check_searchable(env)
        if not (isinstance(max_iteration, int | np.integer) and max_iteration >= 1):
            raise InputError(f"max_iteration is {max_iteration!r}. Give a whole number of at least 1.")
        if not 0 <= exploration < math.inf:
            raise InputError(f"exploration is {exploration!r}. Give a finite number of at least 0.")
        self._env, self._budget, self._exploration = env, int(max_iteration), float(exploration)
        self._simulation, self._random = simulation, streams(seed)
        self._returns = np.zeros(int(scalar(env.total_num_player())))
        self._nodes, self._outcomes = np.zeros(1, tree.NODE), np.zeros((1, len(self._returns)))
        self._step = None if simulation else CompiledStep.of(env)
        self._kernel: Any = None

    def mcts_search(self) -> tuple[Array, Analysis]:
        """Search, and return the best move for the current player, as int32 `[1]`, and an `Analysis`."""
        env, players = self._env, len(self._returns)
        check_not_over(env)
        step = self._step or PythonStep(env)
        root, *outputs = step.arguments[:4]
        actions, player = len(outputs[-1]), int(scalar(env.current_player()))
        if not (0 <= player < players == len(outputs[1])):
            raise InputError(
                f"Player {player} is to move, and there are {len(outputs[1])} rewards, but `total_num_player` gives "
                f"{players}. Number the players from 0, and give each a reward."
            )
        arguments = (root.copy(), *(array.copy() for array in outputs), *step.arguments[4:])
        estimate = None
        if self._simulation and isinstance(step, PythonStep):
            estimate = step.estimator(self._simulation, self._returns)
        self._nodes[tree.ROOT] = 0
        self._nodes["parent"][tree.ROOT], self._nodes["mover"][tree.ROOT] = -1, player
        used, left, max_utility = 1, self._budget, float(scalar(env.max_utility()))
        while left and not self._nodes["solved"][tree.ROOT]:
            self._make_room(used + actions)
            used = self._simulate(
                step, arguments, estimate, root, player, self._nodes, self._outcomes, used,
                self._returns, self._random, self._exploration, max_utility, min(left, _SLICE),
            )  # fmt: skip
            if used in tree.FAULTS:
                raise InputError(tree.FAULTS[used])
            left = self._budget - self._nodes["visits"].item(tree.ROOT)
        analysis = self._analyse(actions)
        return np.array([_choose(analysis)], np.int32), analysis

    def _simulate(self, *arguments: Any) -> int:
        if not self._step:
            return tree.simulate.py_func(*arguments)
        # The types never change, and finding them takes as long as a thousand simulations.
        self._kernel = self._kernel or tree.specialized(tree.simulate, *arguments)
        return self._kernel(*arguments)

    def _make_room(self, needed: int) -> None:
        if needed > len(self._nodes):
            size = min(2 * needed + 4096, np.iinfo(np.int32).max)
            wanted = size * (tree.NODE.itemsize + self._returns.nbytes) if size >= needed else 1 << 62
            require_memory(wanted, f"A tree of {size:,} nodes", "Run fewer simulations.")
            nodes, outcomes = np.empty(size, tree.NODE), np.empty((size, len(self._returns)))
            nodes.view(np.uint8)[: self._nodes.nbytes] = self._nodes.view(np.uint8)
            outcomes[: len(self._nodes)] = self._outcomes
            self._nodes, self._outcomes = nodes, outcomes

    def _analyse(self, actions: int) -> Analysis:
        root = self._nodes[tree.ROOT]
        children = self._nodes[root["first"] : root["end"]]
        visits, values, solved = np.zeros(actions, np.int64), np.full(actions, np.nan), np.zeros(actions, np.bool_)
        moves = children["action"]
        visits[moves], values[moves], solved[moves] = children["visits"], children["value"], children["solved"]
        values[visits == 0] = np.nan
        outcome = self._outcomes[tree.ROOT].copy() if root["solved"] else None
        return Analysis(int(root["visits"]), visits, values, solved, outcome)


def _choose(analysis: Analysis) -> int:
    """Return the most visited open move, unless a solved move is proven to be best or beats its mean."""
    visits, values, solved = analysis.visits.tolist(), analysis.values.tolist(), analysis.solved
    tried = np.flatnonzero(visits).tolist()
    proven = max((move for move in tried if solved[move]), key=lambda move: (values[move], visits[move]), default=-1)
    unsolved = (move for move in tried if not solved[move])
    likely = max(unsolved, key=lambda move: (visits[move], values[move]), default=-1)
    if likely < 0 or analysis.outcome is not None or (proven >= 0 and values[proven] > values[likely]):
        return proven
    return likely

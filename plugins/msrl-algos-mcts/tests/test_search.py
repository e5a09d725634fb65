import functools
import math
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msrl_algos_mcts import MCTS
from msrl_core import InputError

games = pytest.importorskip("msrl_envs_tictactoe")

LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


class Tree:
    """A game given as nested `(player, [(rewards, subtree), ...])`, with None at its ends."""

    def __init__(self, tree, players=2, most=math.inf):
        self.node, self.players, self.most = tree, players, most

    def step(self, action):
        rewards, self.node = self.node[1][action.item()]
        return self.node, rewards, self.is_terminal()

    def save(self):
        return self.node

    def load(self, state):
        self.node = state

    def legal_action(self):
        return [move if move < len(self.node[1]) else -1 for move in range(3)]

    def current_player(self):
        return self.node[0]

    def is_terminal(self):
        return self.node is None

    def total_num_player(self):
        return self.players

    def max_utility(self):
        return self.most


class Endless(Tree):
    """One player, whose move k pays `pay[k]`."""

    def __init__(self, *pay):
        super().__init__((0, pay), players=1)

    def step(self, action):
        return None, self.node[1][action.item()], False


def test_every_reachable_position_of_tictactoe_gets_a_best_move():
    ratings = {}

    @functools.cache
    def minimax(board, mark):
        if any(board[a] == board[b] == board[c] != 0 for a, b, c in LINES):
            return -1
        if moves := [i for i in range(9) if not board[i]]:
            ratings[board] = {i: -minimax((*board[:i], mark, *board[i + 1 :]), -mark) for i in moves}
        return max(ratings[board].values()) if moves else 0

    minimax((0,) * 9, 1)
    assert len(ratings) == 4520
    game = games.TicTacToeEnvironment()
    search = MCTS(game, seed=0)
    for board, rating in ratings.items():
        game.load(np.reshape(board, (3, 3)))
        action, analysis = search.mcts_search()
        assert rating[action.item()] == max(rating.values()), board
        assert all(analysis.values[move] == rating[move] for move in np.flatnonzero(analysis.solved)), board


def test_connect_four_sees_a_double_threat_and_blocks_a_single_one():
    game = games.ConnectFourEnvironment()
    search = MCTS(game, max_iteration=20_000, seed=0)
    for move in (2, 2, 3, 3):
        game.step(move)
    action, analysis = search.mcts_search()
    assert action.item() in (1, 4) and analysis.outcome.tolist() == [1, -1] and analysis.simulations < 20_000
    game.step(0)
    assert search.mcts_search()[0].tolist() == [1]


@pytest.mark.parametrize("name", ["TicTacToeEnvironment", "ConnectFourEnvironment"])
def test_python_and_compiled_steps_give_one_search_and_leave_the_game_alone(name):
    class Plain(getattr(games, name)):
        def step(self, action):
            steps.append(self)
            return super().step(action)

    found = []
    for game in getattr(games, name)(), Plain():
        steps = []
        for move in (4, 0, 2):
            game.step(move)
        steps.clear()
        before = {key: value.copy() for key, value in game.save_state().items()}
        action, analysis = MCTS(game, max_iteration=150, seed=3).mcts_search()
        np.testing.assert_equal(game.save_state(), before)
        assert bool(steps) == isinstance(game, Plain) and game not in steps
        found.append((action, analysis.simulations, analysis.visits, analysis.values, analysis.solved))
    np.testing.assert_equal(*found)
    assert action.dtype == np.int32 and action.shape == (1,)


def backward_induction(tree):
    if tree is None:
        return np.zeros(3)
    return max((np.add(rewards, backward_induction(rest)) for rewards, rest in tree[1]), key=lambda r: r[tree[0]])


@settings(max_examples=30, derandomize=True, database=None, deadline=None)
@given(seed=st.integers(0, 2**32))
def test_it_solves_games_of_three_players_in_any_order_with_rewards_on_the_way(seed):
    generator = np.random.default_rng(seed)

    def grow(depth):
        moves = range(generator.integers(1, 4))
        return (generator.integers(3), [(generator.random(3), grow(depth - 1)) for _ in moves]) if depth else None

    tree = grow(3)
    action, analysis = MCTS(Tree(tree, 3), exploration=20, seed=0).mcts_search()
    np.testing.assert_allclose(analysis.outcome, backward_induction(tree))
    rewards, rest = tree[1][action.item()]
    np.testing.assert_allclose(rewards + backward_induction(rest), analysis.outcome)


def test_selection_follows_uct():
    """After N simulations the scores are 1 + 2 sqrt(ln N / (N - 1)) and 2 sqrt(ln N).

    For N = 4 that is 2.360 and 2.355, and for N = 5 it is 2.269 and 2.537.
    """

    class FirstMovePays(Endless):
        def step(self, action):
            result, self.node = super().step(action), (0, (0, 0))
            return result

    for budget, visits in (5, [4, 1, 0]), (6, [4, 2, 0]):
        _, analysis = MCTS(FirstMovePays(1, 0), max_iteration=budget, simulation=lambda _: 0).mcts_search()
        np.testing.assert_equal((analysis.visits, analysis.values), (visits, [1, 0, np.nan]))


def test_a_proven_small_gain_does_not_outrank_a_likely_large_one():
    long = (0, [([5], None)] * 3)
    for _ in range(4):
        long = (0, [([0], long)] * 3)
    action, analysis = MCTS(Tree((0, [([1], None), ([0], long)]), 1), max_iteration=20).mcts_search()
    assert analysis.solved.tolist() == [True, False, False] and action == 1


def test_a_playout_of_an_endless_game_is_cut():
    assert MCTS(Endless(1), max_iteration=1).mcts_search()[1].values[0] == 10_001


def test_a_growing_tree_keeps_its_counts():
    _, analysis = MCTS(games.ConnectFourEnvironment(), max_iteration=50_000, seed=0).mcts_search()
    assert analysis.simulations == analysis.visits.sum() == 50_000 and analysis.visits.argmax() == 3


def test_what_cannot_be_searched_is_explained():
    class Dice(Endless):
        def current_player(self):
            return generator.integers(2)

    locked, dice, generator = Endless(1), Dice([0, 0]), np.random.default_rng(0)
    locked.lock, dice.players = threading.Lock(), 2
    for env, options, message in (
        (object(), {}, "Give it the methods step, save, load"),
        (Endless(1), {"max_iteration": 0}, "max_iteration"),
        (Endless(1), {"exploration": math.nan}, "exploration"),
        (Tree(None), {}, "game is over"),
        (Tree((0, [])), {}, "no legal move"),
        (Tree((0, [([0, 0], (1, []))])), {}, "no legal move"),
        (Tree((0, [([1], None)])), {}, "each of the 2 players"),
        (Tree((2, [([1, 0], None)])), {}, "Number the players from 0"),
        (Endless(math.nan), {}, "finite reward"),
        (locked, {}, "__deepcopy__"),
        (dice, {"simulation": lambda _: [0, 0], "max_iteration": 1000}, "without chance"),
    ):
        with pytest.raises(InputError, match=message):
            MCTS(env, **options).mcts_search()

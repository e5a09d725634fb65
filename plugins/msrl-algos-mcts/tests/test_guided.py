import math

import numpy as np
import pytest

from msrl_algos_mcts import GumbelSearch
from msrl_algos_mcts.game import observe
from msrl_algos_mcts.gumbel import halving_schedule
from msrl_core import InputError


class Paths:
    """A position is the moves so far. `pays` gives the rewards of some, and the game ends after `depth` moves."""

    def __init__(self, actions, depth, players=1, pays=None, most=math.inf):
        self.actions, self.depth, self.players, self.pays, self.most = actions, depth, players, pays or {}, most
        self.path = []

    def step(self, action):
        self.path.append(action.item())  # in place, so a search must copy what `save` gives
        return None, self.pays.get(tuple(self.path), [0] * self.players), self.is_terminal()

    def save(self):
        return self.path

    def load(self, state):
        self.path = state

    def observe(self):
        return [self.path[0] if self.path else -1, len(self.path)]

    def legal_action(self):
        return list(range(self.actions))

    def current_player(self):
        return len(self.path) % self.players

    def is_terminal(self):
        return len(self.path) == self.depth

    def total_num_player(self):
        return self.players

    def max_utility(self):
        return self.most


def network(value=lambda seen: 0, prior=None, calls=None):
    def bind(observations, masks, priors, values):
        def run():
            priors[...] = masks / masks.sum(1, keepdims=True) if prior is None else prior
            for row, seen in enumerate(observations):
                values[row] = value(seen)
            if calls is not None:
                calls.append(observations.copy())

        return run

    return bind


def test_halving_gives_each_round_an_equal_share():
    # 4 moves and 16 simulations make two rounds of 8: two visits for each of four moves, then four for each of two.
    assert halving_schedule(4, 16)[4].tolist() == [0] * 4 + [1] * 4 + [2, 2, 3, 3, 4, 4, 5, 5]
    assert halving_schedule(4, 3)[1].tolist() == [0, 1, 2]


def test_the_improved_policy_completes_unvisited_moves_with_the_mixed_value():
    values = {-1: 0.5, 0: 0.0, 1: 1.0}  # of the root, and after each first move
    judge = network(lambda seen: values[seen[0]], prior=[0.6, 0.3, 0.1])
    found = GumbelSearch(game := Paths(3, 9), judge, simulations=2, considered=2).search([game])
    mixed = (0.5 + 2 * (0.6 * 0 + 0.3 * 1) / 0.9) / 3
    policy = np.array([0.6, 0.3, 0.1]) * np.exp(0.1 * (50 + 1) * np.array([0, 1, mixed]))
    policy /= policy.sum()
    np.testing.assert_allclose(found.policies[0], policy, rtol=1e-5)
    np.testing.assert_allclose(found.values[0], [policy @ [0, 1, 0.5]], rtol=1e-5)
    assert (found.actions[0], found.action_values[0, 0], game.path) == (1, 1, [])


def test_noise_decides_which_moves_are_considered():
    search = GumbelSearch(game := Paths(4, 9), network(calls=(calls := [])), simulations=6, considered=2)
    search.noise[0] = [0, 2, 0, 3]
    assert search.search([game]).actions.tolist() == [3]
    assert sorted(call[0, 0] for call in calls[1:]) == [1, 1, 1, 3, 3, 3]


def test_values_begin_with_the_player_to_move_and_add_to_the_rewards_on_the_way():
    game = Paths(1, 9, players=3, pays={(0,): [100, 200, 300]})
    found = GumbelSearch(game, network(lambda seen: [1, 2, 3]), simulations=1).search([game])
    assert found.values.tolist() == [[103, 201, 302]]  # at the leaf, the second player is to move


def test_a_proof_overrules_a_network_that_is_sure_and_wrong():
    pays = {(0, 0): [1, -1], (0, 1): [-1, 1]}  # the second player can punish move 0
    game = Paths(2, 2, players=2, pays=pays, most=1)
    found = GumbelSearch(game, network(prior=[0.9, 0.1]), simulations=64).search([game])
    assert found.solved[0] and found.policies.tolist() == [[0, 1]] and found.values.tolist() == [[0, 0]]


def test_lookahead_solves_a_leaf_without_the_network():
    game = Paths(2, 2, players=2, pays={(0,): [3, 0], (0, 1): [-1, 1], (1, 0): [0, 1]}, most=1)
    found = GumbelSearch(game, network(calls=(calls := [])), simulations=1, lookahead=True).search([game])
    assert len(calls) == 1 and found.action_values.tolist() == [[2, 1]]


@pytest.mark.parametrize("lookahead", [False, True])
def test_a_compiled_game_in_a_batch_gives_what_a_python_game_gives_alone(lookahead):
    compiled = pytest.importorskip("msrl_envs_tictactoe").TicTacToeEnvironment

    class InPython(compiled):
        def step(self, action):
            return super().step(action)

        def observe(self):
            return super().observe()

    lines, weights = [[], [4], [4, 1], [0, 4, 8, 2]], np.random.default_rng(0).normal(size=(9, 2))
    judge = network(lambda seen: np.tanh(seen.ravel() @ weights))
    games = {cls: [cls() for _ in lines] for cls in (compiled, InPython)}
    for game, line in zip([*games[compiled], *games[InPython]], lines * 2, strict=True):
        for move in line:
            game.step(move)
    together = GumbelSearch(compiled(), judge, trees=5, simulations=24, lookahead=lookahead).search(games[compiled])
    alone = GumbelSearch(InPython(), judge, simulations=24, lookahead=lookahead)
    for row, game in enumerate(games[InPython]):
        np.testing.assert_equal([field[0] for field in alone.search([game])], [field[row] for field in together])


def test_without_observe_a_network_sees_the_saved_numbers_and_the_turn():
    class Plain:
        save, current_player, total_num_player = (lambda _: ([[1, 2], [3]], {"x": True})), (lambda _: 1), (lambda _: 3)

    assert observe(Plain()).tolist() == [1, 2, 3, 1, 0, 1, 0]
    Plain.save = lambda _: "XO."
    with pytest.raises(InputError, match="Give Plain a method `observe`"):
        observe(Plain())


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ({"legal_action": lambda self: [-1, -1] if self.path else [0, 1]}, "has no legal move"),
        ({"legal_action": lambda self: [0] if self.path else [0, 1]}, "gave 2 entries, and later 1"),
        ({"observe": lambda self: [0, *self.path]}, "one shape for all positions"),
        ({"observe": lambda self: [math.nan]}, "NaN or infinite"),
        ({"is_terminal": lambda self: True}, "The game is over"),
    ],
)
def test_a_faulty_game_is_refused(method, message):
    game = type("Faulty", (Paths,), method)(2, 3)
    with pytest.raises(InputError, match=message):
        GumbelSearch(game, network(lambda seen: seen[0])).search([game])


def test_a_search_too_large_for_memory_is_refused():
    with pytest.raises(InputError, match="fewer simulations"):
        GumbelSearch(Paths(2, 3), network(), trees=10**6, simulations=10**6)

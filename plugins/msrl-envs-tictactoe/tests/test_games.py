import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msrl_core import InputError
from msrl_core.environment import CompiledStep
from msrl_core.testing import EnvironmentSuite
from msrl_envs_tictactoe import ConnectFourEnvironment, TicTacToeEnvironment


class TestTicTacToe(EnvironmentSuite):
    stochastic, steps = False, 30

    @pytest.fixture
    def environment(self):
        return TicTacToeEnvironment, {}


def played(cls, *moves):
    game = cls({}, 0)
    for move in moves:
        game.step(np.array([move], np.int32))
    return game


def winner(board, line):
    """Look along every line from every cell."""
    for (row, column), mark in np.ndenumerate(board):
        for down, right in ((0, 1), (1, 0), (1, 1), (1, -1)):
            cells = [(row + i * down, column + i * right) for i in range(line)]
            if mark and all(r < len(board) and 0 <= c < len(board[0]) and board[r, c] == mark for r, c in cells):
                return mark
    return 0


def test_encodings():
    game = played(TicTacToeEnvironment, 5)
    board, reward, done = game.step(np.array([6], np.int32))
    np.testing.assert_array_equal(board, np.float32([[0, 0, 0], [0, 0, 1], [-1, 0, 0]]), strict=True)
    np.testing.assert_array_equal(reward, np.float32([0, 0]), strict=True)
    np.testing.assert_array_equal(done, [False], strict=True)
    np.testing.assert_array_equal(game.legal_action(), np.int32([0, 1, 2, 3, 4, -1, -1, 7, 8]), strict=True)
    np.testing.assert_array_equal(game.current_player(), np.int32(0), strict=True)
    assert (game.max_utility(), game.total_num_player(), game.config) == (1.0, 2.0, {})
    assert game.as_text() == " 1 | 2 | 3\n---+---+---\n 4 | 5 | X\n---+---+---\n O | 8 | 9"
    assert played(ConnectFourEnvironment, 1, 1).as_text().splitlines()[-3:] == [
        " .  O  .  .  .  .  .",
        " .  X  .  .  .  .  .",
        " 1  2  3  4  5  6  7",
    ]


@pytest.mark.parametrize(("cls", "line"), [(TicTacToeEnvironment, 3), (ConnectFourEnvironment, 4)])
@settings(max_examples=25, derandomize=True, database=None, deadline=None)
@given(seed=st.integers(0, 2**32))
def test_play_and_load_follow_the_plain_rules(cls, line, seed):
    game, other, generator = cls(), cls(), np.random.default_rng(seed)
    board, player, over = np.zeros(game.observation_space.shape), 0, False
    while not over:
        free = np.flatnonzero(board == 0) if line == 3 else np.flatnonzero(board[0] == 0)
        for env in game, other:
            assert (np.flatnonzero(env.legal_action() >= 0).tolist(), env.current_player()) == (free.tolist(), player)
        move = generator.choice(free)
        board[divmod(move, 3) if line == 3 else (np.flatnonzero(board[:, move] == 0)[-1], move)] = 1 - 2 * player
        player, won = 1 - player, winner(board, line)
        over = bool(won) or board.all()
        np.testing.assert_equal(game.step(move), (board, [won, -won], [over]))
        np.testing.assert_equal(other.load(game.save()), (board, [won, -won], [over]))
    assert game.is_terminal() and game.calculate_rewards().tolist() == [won, -won] and game.legal_action().max() == -1


def test_a_finished_game_takes_no_move_until_it_is_reset():
    game = played(TicTacToeEnvironment, 0, 3, 1, 4, 2)
    with pytest.raises(InputError, match="game is over"):
        game.step(8)
    assert not game.reset().any() and not game.is_terminal() and not game.calculate_rewards().any()
    assert game.current_player() == 0 and game.legal_action().tolist() == list(range(9))


@pytest.mark.parametrize("action", [4, -1, 9, 1.5, np.nan, [0, 1], "0", None, True])
def test_an_illegal_move_is_refused_and_changes_nothing(action):
    game = played(TicTacToeEnvironment, 4)
    with pytest.raises(ValueError, match=r"Give one of \[0, 1, 2, 3, 5, 6, 7, 8\]"):
        game.step(action)
    assert game.save().sum() == 1


def test_exactly_the_reachable_boards_load():
    game, loaded = TicTacToeEnvironment(), 0
    for board in np.indices([3] * 9).reshape(9, -1).T - 1:
        if board.sum() in (0, 1):
            try:
                game.load(board.reshape(3, 3))
                loaded += 1
            except InputError:
                pass
    assert loaded == 5478


@pytest.mark.parametrize(
    "stones",
    [
        {(4, 0): 1},  # floating
        {(5, 0): -1},  # the wrong player started
        {(5, 0): 1, (5, 1): 1},
        {(5, 0): -1, (4, 0): 1},  # the counts fit, but not the order
        {(5, 0): 2},
    ],
)
def test_impossible_boards_are_refused(stones):
    board = np.zeros((6, 7))
    for cell, mark in stones.items():
        board[cell] = mark
    with pytest.raises(InputError, match="board"):
        ConnectFourEnvironment().load(board)


def test_a_subclass_that_changes_the_rules_offers_no_compiled_step():
    class Misere(TicTacToeEnvironment):
        def step(self, action):
            board, reward, done = super().step(action)
            return board, -reward, done

    assert CompiledStep.of(TicTacToeEnvironment()) and CompiledStep.of(Misere()) is None


def test_a_picture_shows_each_stone_in_its_cell():
    picture = played(ConnectFourEnvironment, 2, 2).render()
    tiles = picture.reshape(6, 64, 7, 64, 3).max((1, 3))
    assert picture.dtype == np.uint8
    assert np.argwhere(tiles[..., 0] > 200).tolist() == [[5, 2]]
    assert np.argwhere(tiles[..., 1] > 200).tolist() == [[4, 2]]

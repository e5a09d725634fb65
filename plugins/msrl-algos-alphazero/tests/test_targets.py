import numpy as np
import pytest

from msrl_algos_alphazero.replay import Replay
from msrl_algos_alphazero.rules import Symmetries, check_rules, read_symmetries
from msrl_algos_mcts.guided import Conclusions
from msrl_core import InputError
from msrl_core.environment import Space

games = pytest.importorskip("msrl_envs_tictactoe")

MIRROR = Symmetries(*[np.array([[0, 1], [1, 0]], np.int32)] * 2)


def played(*moves, size=8, symmetries=MIRROR):
    """A move is `(mover, the first player's value, that of the move made, its reward, solved)`. It is zero-sum."""
    replay = Replay(Space(2, np.float32), symmetries, 2, 1, size, 64, 0)
    for index, (mover, *figures, solved) in enumerate(moves):
        value, action_value, reward = (np.array([[each, -each]]) for each in figures)
        found = Conclusions(np.array([0]), np.array([[0.8, 0.2]]), value, action_value, np.array([solved]))
        replay.add(np.array([[index, -1]]), np.array([[True, False]]), np.array([mover]), found, td_lambda=0.5)
        replay.reward(reward)
    return replay


def targets(replay):
    return replay.save_state()["values"][:, 0, 0]


@pytest.mark.parametrize(
    ("cut", "solved", "expected"),
    [
        (False, False, [0.1 + 0.4 * (2 + 0.58 - 0.2), 0.3 + 0.4 * (1 - 0.3)]),
        (True, False, [0.1 + 0.4 * (2 + 0.3 - 0.2), 0.3]),  # a cut game keeps the search's value of its last position
        (False, True, [0.1, 0.58]),
    ],
)
def test_what_followed_counts_by_lambda_times_the_moves_probability(cut, solved, expected):
    replay = played((0, 0.1, 0.2, 2, solved), (1, 0.3, 0.3, 1, False))
    replay.finish(np.array([0], np.int32), np.array([2]), np.array([cut]))
    np.testing.assert_allclose(targets(replay), expected, rtol=1e-6)
    assert replay.return_range.tolist() == [-3, 3]


def test_a_game_longer_than_the_buffer_changes_each_kept_target_once():
    replay = played(*[(0, 0, 0, 1, False)] * 5, size=2)
    replay.finish(np.array([0], np.int32), np.array([5]), np.array([False]))
    np.testing.assert_allclose(targets(replay), [0.4, 0.4 * 1.4], rtol=1e-6)


def test_a_batch_turns_all_of_a_position_alike_and_puts_the_mover_first():
    replay = played((0, 0.5, 0, 0, False), (1, 0.25, 0, 0, False))
    replay.sample()
    rows = {
        tuple(np.concatenate(row).round(3).tolist())
        for row in zip(*(f.astype(float) for f in replay.batch), strict=True)
    }
    assert rows == {(1, -1, 1, 0, 0.8, 0.2, -0.25, 0.25), (-1, 1, 0, 1, 0.2, 0.8, -0.25, 0.25)}


@pytest.mark.parametrize(("game", "count"), [(games.TicTacToeEnvironment, 8), (games.ConnectFourEnvironment, 2)])
def test_the_built_in_games_have_true_symmetries(game, count):
    check_rules(game(), symmetries := read_symmetries(game()))
    assert len(symmetries.cells) == count


@pytest.mark.parametrize(
    ("symmetries", "message"),
    [
        (lambda _, seen, policy: [(seen[:, ::-1], policy)], "Transform the observation and the policy in the same way"),
        (lambda _, seen, policy: [(-seen, policy)], "only move the entries"),
        (lambda _, seen, policy: (seen[:, ::-1], policy[::-1]), "must return pairs"),
    ],
)
def test_wrong_symmetries_are_refused(symmetries, message):
    game = type("Wrong", (games.ConnectFourEnvironment,), {"symmetries": symmetries})()
    with pytest.raises(InputError, match=message):
        check_rules(game, read_symmetries(game))

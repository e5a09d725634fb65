import json

import numpy as np
import pytest

from msrl_core import InputError
from msrl_core.testing import EnvironmentSuite
from msrl_envs_tictactoe import ConnectFour, TicTacToe


class TestMatches(EnvironmentSuite):
    steps = 60

    @pytest.fixture(params=[(TicTacToe, {}), (ConnectFour, {"opponent": "careful"})], ids=["tictactoe", "connect-four"])
    def environment(self, request):
        return request.param


@pytest.mark.parametrize(("first", "share"), [("agent", 0), ("either", 0.5), ("opponent", 1)])
def test_who_opens_and_that_the_opponent_favours_no_move(first, share):
    boards = TicTacToe({"first": first, "seed": 0}, 9000).reset()
    np.testing.assert_allclose(-boards.mean(0), share / 9, atol=0.012)


def test_a_careful_opponent_blocks_unless_it_can_win():
    env = ConnectFour({"opponent": "careful", "first": "agent", "seed": 0}, 500)
    env.reset()
    for _ in range(3):
        board = env.step(np.zeros(500, int)).state
    threatened = (board[:, 3:, 0] == 1).all(1)
    assert threatened.sum() > 100 and (board[threatened, 2, 0] == -1).all()

    env = TicTacToe({"opponent": "careful", "first": "opponent", "seed": 0}, 500)
    env.reset()
    board = env.step(np.where(env.result.mask[:, 0], 0, 1)).state.copy()
    can_win = (board[:, 2].sum(1) == -2) & (board[:, 0, 1] == 0)  # while the agent makes a threat of its own
    step = env.step(env.result.mask.argmax(1))
    assert can_win.any() and (step.reward[can_win] == -1).all() and (step.final_state[can_win, 2] == -1).all()


def test_a_forbidden_move_loses_and_a_win_is_reported():
    env = ConnectFour({"first": "agent", "seed": 0}, 200)
    env.reset()
    for _ in range(4):
        step = env.step(np.zeros(200, int))
    won, spoilt = step.reward == 1, (step.final_state[:, :, 0] != 0).all(1)
    assert won.any() and (step.final_state[won, 2:, 0] == 1).all() and (step.reward[spoilt] == -1).all()
    assert [info.get("win_rate") for info in step.info] == np.where(step.done, won, None).tolist()

    env = TicTacToe({"first": "agent"})
    env.reset()
    env.step([4])
    assert env.step([4]).terminated and env.result.reward == -1 and not env.result.state.any()


def test_a_misspelt_setting_is_refused():
    with pytest.raises(InputError, match="random, careful"):
        TicTacToe({"opponent": "carefull"})


def test_the_commands_take_the_games(msrl):
    assert "No fault found" in msrl("check connect-four")[1]
    assert "env.opponent" in msrl("describe tictactoe")[1]
    assert msrl("train q-learning tictactoe steps=30000 env.first=agent eval.every=0 callbacks=[] --out run")[0] == 0
    assert json.loads(msrl("eval run --episodes 500 --json")[1])["win_rate"] > 0.9  # random play wins 0.58


def test_each_copy_is_offered_as_a_two_player_game():
    env = ConnectFour({"seed": 0}, 6)
    env.reset()
    env.step(np.arange(6))
    for game, board in zip(env.games(), env.result.state, strict=True):
        np.testing.assert_array_equal(game.save() * (1 - 2 * game.current_player()), board)


def test_the_careful_script_wins_before_it_blocks():
    boards = np.array([[[1, 1, 0], [-1, -1, 0], [0, 0, 0]], [[1, 0, 0], [-1, -1, 0], [1, 0, 0]]], np.int32)
    moves = TicTacToe.scripts()["careful"](boards, boards.reshape(2, 9) == 0, np.random.default_rng(0))
    assert moves.tolist() == [2, 5]

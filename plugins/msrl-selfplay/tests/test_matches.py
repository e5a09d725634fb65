import numpy as np
import pytest

from msrl_core import InputError
from msrl_core.testing import EnvironmentSuite
from msrl_envs_tictactoe import TicTacToe
from msrl_evaluation.evaluator import make_evaluator
from msrl_evaluation.rules import RandomAgent, RuleAgent
from msrl_selfplay.team_match import TeamMatch
from msrl_selfplay.turn_match import TurnMatch

TAG = {"predator_num": 2, "map_width": 4, "map_length": 4, "max_timestep": 6}


@pytest.mark.slow
class TestConformance(EnvironmentSuite):
    @pytest.fixture(
        params=[
            (TurnMatch, {"name": "connect-four", "opponent": "careful"}),
            (TurnMatch, {"name": "strangers:SecretNim"}),
            (TurnMatch, {"name": "pettingzoo:tictactoe"}),
        ],
        ids=lambda recipe: recipe[1]["name"],
    )
    def environment(self, request):
        return request.param


def play(env, steps, seed=0):
    generator = np.random.default_rng(seed)
    space = env.action_space if env.mask_space else env.action_space.with_batch(env.number)
    results = [env.step(space.sample(generator, env.result.mask)) for _ in range(steps)]
    return [(env.observation_space.leaves(step.state), step.reward, step.done) for step in results]


def test_the_scripted_opponents_stay_in_the_games_own_kernel(match):
    assert type(match("tictactoe", opponent="careful")) is TicTacToe
    assert type(other := match("tictactoe", opponent="search:5")) is TurnMatch
    assert other.spaces == TicTacToe().spaces


@pytest.mark.parametrize("name", ["pettingzoo:strangers:Toll", "pettingzoo:strangers:toll", "strangers:Toll"])
def test_each_seat_gets_all_its_rewards_and_its_own_last_view(match, name):
    env = match(name, 3)
    assert env.reset().tolist() == [0, 11, 22]
    first, second, third = (env.step([1, 1, 1]) for _ in range(3))
    assert first.reward.tolist() == [12, 12, 22]  # with what `b` and `c` were paid before their first moves
    assert (first.done.tolist(), first.final_state[1], first.info[1]["tag"]) == ([False, True, False], 12, ord("b"))
    assert (second.reward[2], second.final_state[2], second.info[2]["loss_rate"]) == (2, 26, 1)
    assert (third.reward[0], third.terminated[0], third.info[0]["win_rate"]) == (12, True, 1)


def test_a_game_that_is_cut_is_truncated(match):
    env = match("strangers:Toll", 1, first="agent", kwargs={"cut": True})
    env.reset()
    last = [env.step([1]) for _ in range(3)][-1]
    assert (last.truncated[0], last.terminated[0], last.final_state[0]) == (True, False, 6)


def test_a_game_lost_before_the_first_turn_still_counts(match):
    env = match("strangers:SecretNim", 60, first="opponent", opponent="strangers:perfect_nim")
    over = env.reset()[:, 1] == 0
    assert over.any()
    assert env.result.mask[over].tolist() == [[True, False, False]] * over.sum()
    step = env.step(np.zeros(60, int))
    assert (step.reward[over] == -1).all()


def test_both_seats_get_the_same_opening(match):
    env = match("connect-four", 8, opponent="random", opening=4)
    env.reset()
    boards = np.array([game.save() for game in env.games()])
    assert [np.count_nonzero(board) for board in boards] == [4, 5] * 4
    assert (boards[::2] * (boards[::2] != boards[1::2]) == 0).all()
    np.testing.assert_array_equal([game.observe() for game in env.games()], env.result.state)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("connect-four", {"opponent": "search:3"}),
        ("strangers:SecretNim", {}),
        ("pettingzoo:classic/tictactoe_v3", {}),
        ("tag", {"opponent": "scripted", **TAG}),
    ],
)
def test_games_go_on_exactly_from_a_saved_state(match, name, settings):
    env, other = match(name, 3, **settings), match(name, 3, **settings)
    env.reset()
    play(env, 70)
    other.restore_state({key: array.copy() for key, array in env.save_state().items()})
    assert other.restorable
    np.testing.assert_equal(play(other, 20), play(env, 20))


def test_a_game_that_cannot_be_replayed_says_so(match):
    env = match("strangers:UnseededNim", 4)
    env.reset()
    env.restore_state({key: array.copy() for key, array in env.save_state().items()})
    assert not env.restorable


def test_each_team_is_the_agent_in_one_game_of_a_set(match):
    env = match("tag", 4, opponent="scripted", **TAG)
    assert (type(env), env.number) == (TeamMatch, 6)
    env.reset()
    steps = [env.step(np.zeros(6, int)) for _ in range(4)]  # the chasers need four steps to the prey's corner
    np.testing.assert_allclose(steps[-1].reward, [-0.01, -0.01, -5] * 2)
    assert [info.get("loss_rate") for info in steps[-1].info] == [None, None, 1] * 2


def test_perfect_play_wins_nim_from_the_first_seat_only(match):
    from strangers import perfect_nim

    env = match("strangers:Nim", 10, opponent="search")
    info = make_evaluator(RuleAgent(perfect_nim, env, "perfect"), env, 0, ())(10).info
    assert info == {"score": 0.5, "return_as_player_0": 1, "return_as_player_1": -1}


def test_ratings_follow_strength_and_repeat(match):
    env = match("tictactoe", 64, opponent="self", rated_against=["random", "careful"])
    evaluate = make_evaluator(RandomAgent(env.spaces), env, 0, ())
    info = evaluate(256).info
    assert abs(info["elo"]) < 60 < 200 < env.ladder.fixed[1]
    assert evaluate(256).info == info


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("tictactoe", {"opponent": "carefull"}, "Did you mean 'careful'"),
        ("tictactoe", {"opponent": "search:0"}, "is not a valid search"),
        ("tictactoe", {"opponent": "absent:rule"}, "Cannot import"),
        ("tictactoe", {"opponent": "self", "rated_against": ["self"]}, "fixed opponents"),
        ("strangers:SecretNim", {"opponent": "search"}, "no hidden information"),
        ("pettingzoo:tictactoe", {"opponent": "search"}, "can copy"),
        ("pettingzoo:tictactoe", {"shared_reward": True}, "for parallel"),
        ("CartPole-v1", {"opponent": "self"}, "is neither"),
        ("tag", {"opponent": "self", "opening": 2}, "turn-based"),
    ],
)
def test_a_match_that_cannot_be_played_is_refused(match, name, settings, message):
    with pytest.raises(InputError, match=message):
        match(name, **settings)


@pytest.mark.parametrize(
    ("reset", "message"),
    [
        (lambda self: None, r"Declare it in Toll as `reset\(self, seed=None"),
        (lambda self, seed: None, "has no `agents`"),
    ],
)
def test_a_pettingzoo_game_that_breaks_its_api_is_told_how(match, monkeypatch, reset, message):
    reset.__qualname__ = "Toll.reset"
    monkeypatch.setattr("strangers.Toll.reset", reset)
    with pytest.raises(InputError, match=message):
        match("strangers:Toll")


def test_a_scripts_illegal_move_is_named(match):
    env = match("strangers:Nim", 1, opponent="strangers:takes_three", first="agent")
    env.reset()
    env.step([2])
    with pytest.raises(InputError, match=r"Player 1 cannot take the action 2"):
        env.step([1])


def test_a_game_without_legal_moves_is_told_so():
    methods = ["reset", "step", "save", "load", "current_player", "is_terminal", "total_num_player", "max_utility"]
    with pytest.raises(InputError, match="Give it the methods legal_action"):
        TurnMatch({"name": type("Unfinished", (), dict.fromkeys(methods, print))})

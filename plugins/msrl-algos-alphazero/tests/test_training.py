import io
import random

import numpy as np
import pytest

import msrl_core
from msrl_algos_alphazero.rules import check_rules, read_symmetries
from msrl_core import InputError
from msrl_core.testing.algorithm import StopAt


class Coins:
    """Three players take one or two of seven coins in turn, for 100 each. The last coin costs 500 more than it pays."""

    def __init__(self, params=None, env_id=0):
        self.reset()

    def reset(self):
        self.load((7, 0))

    def step(self, action):
        mover, taken = self.player, action.item() + 1
        self.load((self.coins - taken, (mover + 1) % 3))
        gain = 100 * taken - 500 * self.is_terminal()
        return None, [gain * (player == mover) for player in range(3)], self.is_terminal()

    def save(self):
        return self.coins, self.player

    def load(self, state):
        self.coins, self.player = state

    def observe(self):
        return np.arange(1, 8) == self.coins

    def legal_action(self):
        return [0, 1 if self.coins > 1 else -1]

    def current_player(self):
        return self.player

    def is_terminal(self):
        return self.coins == 0

    def total_num_player(self):
        return 3

    def max_utility(self):
        return np.inf


def best_play(coins):
    """Return the gain of each move, for each player from the mover on."""
    gains = []
    for taken in range(1, min(coins, 2) + 1):
        later = np.roll(max(best_play(coins - taken), key=lambda gain: gain[0]), 1) if taken < coins else [-500, 0, 0]
        gains.append(later + np.array([100 * taken, 0, 0]))
    return gains


CONFIG = {
    "algorithm": {
        "type": "alphazero", "simulations": 6, "hidden": [16], "learning_starts": 100, "batch_size": 32, "reuse": 24,
        "learning_rate": {"start": 0.03}, "buffer_size": 256, "eval_simulations": 20,
    },
    "env": {"type": Coins, "number": 16},
    "eval": {"every": 0},
    "steps": 800,
}  # fmt: skip


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return msrl_core.train(CONFIG, out=tmp_path_factory.mktemp("run"), progress=False)


def test_it_learns_a_python_game_of_three_with_rewards_on_the_way(run):
    agent, seen = msrl_core.load(run), np.eye(7, dtype=np.float32)
    gains = [[gain[0] for gain in best_play(coins)] for coins in range(1, 8)]
    masks = np.array([[True, len(each) > 1] for each in gains])
    assert [each[move] for each, move in zip(gains, agent.predict(seen, masks), strict=True)] == list(map(max, gains))
    np.testing.assert_allclose(agent.value(seen), list(map(max, gains)), atol=60)


@pytest.mark.parametrize("simulations", [0, 200])
def test_it_moves_in_many_games_and_leaves_them_alone(run, simulations):
    agent, games = msrl_core.load(run, {"algorithm.eval_simulations": simulations}), [Coins() for _ in range(3)]
    for game, coins in zip(games, (3, 0, 2), strict=True):
        game.load((coins, 1))
    assert agent.moves(games).tolist() == [1, 0, 0] and [game.coins for game in games] == [3, 0, 2]


def test_a_run_stopped_and_resumed_equals_a_straight_one(run, tmp_path):
    resumed = msrl_core.train(CONFIG, out=tmp_path, callbacks=[StopAt(409)], progress=False)
    assert resumed.summary["steps"] == 416
    msrl_core.resume(resumed, {"env": Coins}, progress=False)
    np.testing.assert_equal(*(each.checkpoints.find("last").read("policy") for each in (resumed, run)))
    np.testing.assert_equal(resumed.episodes, run.episodes)


def test_a_person_can_play_it_at_its_own_game_only(run, msrl, monkeypatch, tmp_path):
    (tmp_path / "coins.py").write_text("Coins = None")
    monkeypatch.setattr("coins.Coins", Coins)
    monkeypatch.setattr("sys.stdin", io.StringIO("1\n1\n1\n"))
    status, out, _ = msrl("play coins:Coins --second --simulations 50 --against", run.path)
    assert status == 0 and f"{run.path} plays" in out and out.splitlines()[-1].startswith(("You ", "It is"))
    status, _, error = msrl("play tictactoe --against", run.path)
    assert status == 2 and "Give it the game that it learned" in error


class Lucky(Coins):
    def step(self, action):
        _, rewards, done = super().step(action)
        return None, np.add(rewards, random.random()), done


class Forgetful(Coins):
    def save(self):
        return self.coins

    def load(self, state):
        self.coins, self.player = state if isinstance(state, tuple) else (state, self.player)


@pytest.mark.parametrize("game", [Lucky, Forgetful])
def test_chance_and_a_load_that_forgets_are_refused(game):
    with pytest.raises(InputError, match="same moves from `reset` led to different positions"):
        check_rules(game(), read_symmetries(game()))


class Modest(Coins):
    def max_utility(self):
        return 100


def test_a_max_utility_that_play_beats_is_refused():
    with pytest.raises(InputError, match="`max_utility` gives 100, but a player gained"):
        check_rules(Modest(), read_symmetries(Modest()))


class Unfair(Coins):
    def step(self, action):
        _, rewards, done = super().step(action)
        return None, np.multiply(rewards, [1, 2, 3]), done


@pytest.mark.parametrize("game", [Coins, Unfair])
def test_an_observation_must_say_whose_turn_it_is_only_if_that_matters(game, caplog):
    check_rules(game(), read_symmetries(game()))
    assert ("whose turn it is" in caplog.text) == (game is Unfair)


class Secret(Coins):
    hidden_information = True


@pytest.mark.parametrize(
    ("env", "message"),
    [("msrl_core.testing.tasks:Match", "needs a turn-based game"), (Secret, "without chance or hidden information")],
)
def test_what_cannot_be_searched_is_refused(env, message, tmp_path):
    with pytest.raises(InputError, match=message):
        msrl_core.train(CONFIG, {"env": env}, out=tmp_path, progress=False)


@pytest.mark.slow
def test_tictactoe_is_rated_resumed_and_exported(msrl):
    pytest.importorskip("msrl_compress")
    train = "train alphazero tictactoe steps=4096 eval.every=1024 eval.episodes=8 --quiet --out"
    assert msrl(train, "straight")[0] == 0
    config = {"algorithm": "alphazero", "env": "tictactoe", "steps": 4096, "eval": {"every": 1024, "episodes": 8}}
    msrl_core.resume(msrl_core.train(config, out="resumed", callbacks=[StopAt(2500)], progress=False), progress=False)
    runs = [msrl_core.Run(name) for name in ("straight", "resumed")]
    np.testing.assert_equal(*(run.checkpoints.find("last").read("policy") for run in runs))
    np.testing.assert_equal(*(run.metrics["eval/elo"][-2:] for run in runs))
    assert len(runs[0].metrics["eval/elo"]) == 4
    assert msrl("eval straight env.opponent=resumed --episodes 4")[0] == 0
    assert msrl("export straight --format c --out policy.h")[0] == msrl("export straight --out policy.onnx")[0] == 0


@pytest.mark.slow
def test_a_person_can_play_a_run_that_does_not_search(msrl, monkeypatch):
    pytest.importorskip("msrl_algos_tabular")
    assert msrl("train q-learning tictactoe steps=200 eval.every=0 --quiet --out table")[0] == 0
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join("123456789")))
    status, out, _ = msrl("play tictactoe --second --against table")
    assert status == 0 and "table plays" in out and out.endswith(("You win.\n", "You lose.\n", "a draw.\n"))
    assert "plays without a search" in msrl("play tictactoe --against table --simulations 5")[2]


class Alone(Coins):
    def step(self, action):
        self.load((self.coins - action.item() - 1, 0))
        return None, [-1], self.is_terminal()

    def total_num_player(self):
        return 1


@pytest.mark.slow
def test_a_game_of_one_is_scored_by_its_return(tmp_path):
    run = msrl_core.train(CONFIG, {"env": Alone, "eval.every": 800}, out=tmp_path, progress=False)
    assert run.metrics["eval/mean_return"][-1, 1] == -4

import json

import numpy as np
import pytest

import msrl_core
from msrl_core.state import section
from msrl_core.utils.callback import Callback

TABLE = {"algorithm": "q-learning", "env": {"type": "tictactoe", "opponent": "self", "number": 16}}
SMALL = ["env.pool_every=320", "env.pool_size=3", "env.rated_against=[random]", "eval.episodes=16", "eval.every=960"]
NETWORK = ["algorithm.hidden=[8]", "env.number=16"]


class StopAt(Callback):
    checkpointed = False

    def __init__(self, steps):
        self.steps = steps

    def begin(self, params):
        params.progress.pause_every(self.steps)

    def iteration_end(self, params):
        if params.total_steps >= self.steps:
            params.stop()


def last(run):
    found = run.checkpoints.find("last")
    return found.read("policy") | found.read("training")


@pytest.mark.parametrize(
    ("config", "more"),
    [
        (TABLE, []),
        *(
            pytest.param({"algorithm": algorithm, "env": env}, [*NETWORK, *more], marks=pytest.mark.slow, id=algorithm)
            for algorithm, env, more in [
                ("ppo", "strangers:SecretNim", ["algorithm.memory=4"]),
                ("dqn", "pettingzoo:tictactoe", []),
                ("ppo", {"type": "tag", "opponent": "self", "max_timestep": 8}, []),
            ]
        ),
    ],
)
def test_a_stopped_run_goes_on_with_the_same_pool_and_ratings(tmp_path, config, more):
    overrides = [*SMALL, *more, "steps=2880"]
    straight = msrl_core.train(config, overrides, out=tmp_path / "a", progress=False)
    stopped = msrl_core.train(config, overrides, out=tmp_path / "b", callbacks=[StopAt(1696)], progress=False)
    msrl_core.resume(stopped, progress=False)
    np.testing.assert_equal(last(stopped), saved := last(straight))
    pool = section(saved, "@attributes/callbacks.SelfPlay0/pool")
    assert (pool["period"], {key.split("/")[0] for key in section(pool, "members")}) == (1280, {"0", "1", "2"})
    assert straight.summary["best"]["metric"] == "elo"
    assert "elo" not in straight.episodes


def test_a_run_is_scored_against_another_from_varied_openings(msrl):
    for name, steps in (("weak", 16), ("strong", 30_000)):
        assert msrl(f"train q-learning tictactoe steps={steps} eval.every=0 --out {name}")[0] == 0
    status, out, _ = msrl("eval strong env.opponent=weak --json")
    result = json.loads(out)
    assert (status, len(result["returns"])) == (0, 100)
    assert result["score"] == pytest.approx(result["win_rate"] + result["draw_rate"] / 2)
    assert result["return_as_X"] > 0 < result["loss_rate"]  # one game from each seat would be all wins
    assert len(set(result["lengths"])) > 2


def test_an_opponent_from_another_game_with_the_same_spaces_is_pointed_out(msrl, match, caplog):
    msrl("train q-learning strangers:Toll steps=16 eval.every=0 --out toll")
    match("strangers:Toll", opponent="toll")
    assert "was trained on" not in caplog.text
    match("pettingzoo:strangers:toll", opponent="toll")
    assert "was trained on strangers:Toll, not on pettingzoo:strangers:toll" in caplog.text


@pytest.mark.slow
def test_a_run_for_teams_is_told_how_to_choose_its_opponents(msrl):
    msrl("train ippo tag steps=16 eval.every=0 algorithm.hidden=[8] --out chase")
    assert "algorithm.teams.NAME=random" in msrl("eval chase env.opponent=random")[2]
    assert "Mean return" in msrl("eval chase algorithm.teams.predators=random --episodes 2")[1]


@pytest.mark.slow
def test_ppo_finds_the_winning_strategy_of_nim(tmp_path):
    config = {"algorithm": "ppo", "env": "strangers:OneHotNim", "steps": 40_000, "eval.every": 0}
    run = msrl_core.train(config, out=tmp_path, progress=False)
    info = msrl_core.evaluate(run, ["env.opponent=strangers:perfect_one_hot_nim"], episodes=2).info
    assert info["return_as_player_0"] == 1


@pytest.mark.slow
def test_predict_samples_only_where_information_is_hidden(tmp_path):
    config = {"algorithm": "ppo", "env": "strangers:SecretNim", "steps": 64, "eval": {"every": 0}}
    seen, mask = np.ones((200, 2)), np.ones((200, 3))
    agent = msrl_core.load(msrl_core.train(config, NETWORK, out=tmp_path / "a", progress=False))
    assert len(set(agent.predict(seen, mask))) == 3
    assert len(set(agent.predict(seen, mask, deterministic=True))) == 1
    run = msrl_core.train(config, [*NETWORK, "env.sample_actions=false"], out=tmp_path / "b", progress=False)
    assert len(set(msrl_core.load(run).predict(seen, mask))) == 1


@pytest.mark.slow
@pytest.mark.parametrize("more", [[], ["algorithm.memory=4"]])
def test_a_run_that_samples_is_rated_and_exported_with_its_probabilities(msrl, more):
    pytest.importorskip("msrl_compress")
    onnxruntime = pytest.importorskip("onnxruntime")
    status, out, _ = msrl("train ppo strangers:SecretNim steps=64 eval.episodes=2 --quiet --out run", *NETWORK, *more)
    assert status == 0 and "Best evaluation: elo" in out and "eval.mode=min" not in out
    status, out, _ = msrl("export run")
    assert status == 0 and "100.00% of actions" in out and "draw each action from" in out
    agent = msrl_core.load("run")
    given = {"observation": np.float32([[0, 2]]), "mask": np.array([[True, True, False]])}
    given |= {"memory": np.ones((1, agent.memory_size), np.float32)} if more else {}
    (probabilities,) = onnxruntime.InferenceSession("policy.onnx").run(["probabilities"], given)
    np.testing.assert_allclose(probabilities, agent.probabilities(*given.values()), atol=1e-6)
    assert probabilities[0] == pytest.approx([0.5, 0.5, 0], abs=0.1)
    assert "action, probabilities" in msrl("export run --format c")[1]

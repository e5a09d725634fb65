"""Runs as a user with a plant's logs, and no simulator, makes them."""

import json

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import msrl_core
from msrl_core import InputError
from msrl_core.testing import StopAt
from msrl_data import record
from msrl_runs.cli.train import train as train_command

ALGORITHM = {"type": "bc", "hidden": [32], "batch_size": 64, "learning_rate": {"start": 0.01}}


def thermostat(steps=2000, seed=0):
    celsius = np.random.default_rng(seed).uniform(15, 25, (steps, 1))
    watts = 4000 * (25 - celsius)
    return {"observation": celsius, "action": watts, "reward": -watts[:, 0] / 1e4, "episode": np.arange(steps) // 50}


def write_log(path, **options):
    table = np.column_stack([*thermostat(**options).values()])
    np.savetxt(path, table, delimiter=",", header="celsius,watts,euros,day", comments="")
    return {"path": path.name, "observation": ["celsius"], "action": ["watts"], "reward": "euros", "episode": "day"}


def train(out, data, overrides=(), *callbacks):
    config = {"algorithm": ALGORITHM, "data": data, "updates": 400}
    return msrl_core.train(config, overrides, out=out, callbacks=callbacks, progress=False)


class Room(gym.Env):
    observation_space, action_space = gym.spaces.Box(-50, 50, (1,)), gym.spaces.Box(0, 60_000, (1,))

    def reset(self, *, seed=None, options=None):
        return np.array([20], np.float32), {}

    def step(self, action):
        return np.array([20], np.float32), float(action[0]), True, False, {}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("run"), thermostat())


def test_without_an_environment_the_best_policy_is_chosen_on_held_out_episodes(run):
    scores, best = run.metrics["eval/held_out"], run.summary["best"]
    assert scores[:, 0].tolist() == [*range(20, 401, 20)]
    assert (best["metric"], best["peak"]) == ("held_out", pytest.approx(scores[:, 1].max())) and best["score"] > 0.99
    np.testing.assert_allclose(msrl_core.load(run).predict([[17], [22]]), [[32_000], [12_000]], atol=400)
    assert run.checkpoints.find("last").read("policy")["observations/0/count"] == 1800


@pytest.mark.parametrize(("last", "chosen"), [(0.71, 80), (0.69, 60)])
def test_an_earlier_policy_is_kept_only_if_agreement_has_clearly_fallen(tmp_path, monkeypatch, last, chosen):
    scores = iter([0.5, 0.8, 0.75, last])  # the least disagreement is 0.2, so up to 0.3 is allowed
    monkeypatch.setattr("msrl_algos_offline.held_out.HeldOutScorer.__call__", lambda _: {"held_out": next(scores)})
    config = {"algorithm": {"type": "bc", "hidden": [32], "batch_size": 64}, "data": thermostat(), "updates": 80}
    run = msrl_core.train(config, {"eval.every": 20}, out=tmp_path, progress=False)
    assert run.summary["best"]["steps"] == chosen


def test_the_command_does_not_advise_minimising_agreement(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = [f"data.{key}={json.dumps(value)}" for key, value in write_log(tmp_path / "log.csv").items()]
    train_command(["bc", *data, "algorithm.hidden=[32]", "algorithm.batch_size=64", "updates=20"], quiet=True)
    printed = capsys.readouterr().out
    assert "not a return" in printed and "eval.mode=min" not in printed


def test_data_in_memory_is_not_written_and_must_be_given_again(run):
    assert len(json.dumps(run.config["data"])) < 1000
    with pytest.raises(InputError, match="data in memory"):
        msrl_core.resume(run, {"updates": 500})


def test_it_plays_in_an_environment_whose_bounds_are_wider_than_the_logs(run):
    with pytest.raises(InputError, match=r"Name one with env=NAME, .* --data"):
        msrl_core.evaluate(run)
    assert msrl_core.evaluate(run, {"env": Room}, episodes=1).mean_return == pytest.approx(20_000, abs=400)


class Shift(gym.Env):
    """Pays 1 for the action that is the number of the shift."""

    observation_space = gym.spaces.Dict([("shift", gym.spaces.Discrete(2, start=1)), ("load", gym.spaces.Box(0, 9))])
    action_space = gym.spaces.Discrete(2, start=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = {"shift": self.np_random.integers(1, 3), "load": self.np_random.uniform(0, 9, 1).astype("f4")}
        return self.seen, {}

    def step(self, action):
        return self.seen, float(action == self.seen["shift"]), True, False, {}


def test_it_plays_in_an_environment_whose_observation_is_discrete_and_in_another_order(tmp_path):
    shift, load = np.tile([1, 2], 200), np.random.default_rng(0).uniform(0, 9, (400, 1))
    logs = {"observation": {"load": load, "shift": shift}, "action": shift, "episode": np.arange(400) // 4}
    run = train(tmp_path, logs)
    assert msrl_core.evaluate(run, {"env": Shift}, episodes=20).mean_return == 1
    played = record(run, Shift, episodes=20, progress=False)
    np.testing.assert_array_equal(played.observations[0][:20], played.actions)


def test_a_resume_finds_its_file_from_anywhere_and_refuses_a_changed_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = write_log(tmp_path / "log.csv")
    straight, stopped = train(tmp_path / "straight", data), train(tmp_path / "stopped", data, (), StopAt(133))
    monkeypatch.chdir(tmp_path / "straight")
    write_log(tmp_path / "log.csv", seed=1)
    with pytest.raises(InputError, match="trained on other data"):
        msrl_core.resume(stopped, progress=False)
    write_log(tmp_path / "log.csv")
    msrl_core.resume(stopped, progress=False)
    for name in ("best", "last"):
        np.testing.assert_equal(*(each.checkpoints.find(name).read("policy") for each in (stopped, straight)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"steps": 100}, "budget is in updates"),
        ({"data.path": None}, "data.path is missing"),
        ({"data.held_out": 0}, "nothing to score"),
        ({"eval.metric": "bill"}, "need an environment"),
        ({"algorithm": "implicit-q", "data.reward": False}, "needs rewards"),
        (
            {
                "algorithm": "implicit-q",
                "data.path": thermostat() | {"episode": np.arange(2000), "terminated": np.arange(2000) % 50 == 49},
            },
            "2,000 episodes in 2,000 steps",
        ),
        ({"algorithm": "ppo", "env": "CartPole-v1"}, "does not learn from data"),
        ({"algorithm": "ppo", "env": "CartPole-v1", "data": None}, "not in updates"),
        (
            {
                "algorithm": "td3-bc",
                "data.path": thermostat() | {"action": np.arange(2000) % 2},
            },
            "continuous",
        ),
    ],
)
def test_mistakes_are_named_before_anything_is_written(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        train(tmp_path / "run", thermostat(), changes)
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_clone_with_memory_recalls_a_cue_from_before_its_window(tmp_path):
    cues, lengths = np.random.default_rng(0).integers(2, size=300), np.arange(300) % 20 + 2
    shown = np.concatenate([[2.0 * cue - 1, *[0] * (length - 1)] for cue, length in zip(cues, lengths, strict=True)])
    data = {"observation": shown[:, None], "action": cues.repeat(lengths), "episode": np.arange(300).repeat(lengths)}
    run = train(tmp_path, data, {"algorithm.memory": 16, "algorithm.sequence": 4})
    assert run.summary["best"]["score"] == 1


@pytest.mark.slow
def test_it_tunes_exports_and_compresses_without_an_environment(tmp_path, monkeypatch):
    import msrl_compress
    import msrl_tune

    monkeypatch.chdir(tmp_path)
    config = {"algorithm": ALGORITHM, "data": write_log(tmp_path / "log.csv"), "updates": 200}
    search = {"tune": {"space": {"algorithm.learning_rate": [1e-6, 0.01]}, "search": "grid", "fresh_seeds": 1}}
    result = msrl_tune.tune(config | search, out="study", workers=1, progress=False)
    assert result.settings == {"algorithm.learning_rate": 0.01}
    run = msrl_core.train(result.config, out="run", progress=False)
    smaller = msrl_compress.compress(run, ["quantize"], states=500)
    assert smaller.after.action_error < 400 and smaller.after.mean_return is None
    (tmp_path / "log.csv").unlink()
    assert msrl_compress.export(smaller.run).error < 1
    assert (run.path / "curve.png").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "algorithm", [{"type": "td3-bc", "critic_bc_weight": 0.1, "critic_layer_norm": True}, {"type": "cql"}]
)
def test_critics_with_memory_and_n_step_returns_resume_exactly(tmp_path, algorithm):
    changes = {"algorithm": algorithm | {"memory": 8, "sequence": 4, "burn_in": 2, "n_step": 2}, "updates": 40}
    straight = train(tmp_path / "straight", thermostat(), changes)
    stopped = train(tmp_path / "stopped", thermostat(), changes, StopAt(17))
    msrl_core.resume(stopped, {"data": thermostat()}, progress=False)
    np.testing.assert_equal(*(each.checkpoints.find("last").read("policy") for each in (stopped, straight)))


@pytest.mark.slow
def test_seeds_share_a_data_frame(tmp_path):
    import pandas as pd

    frame = pd.DataFrame({name: np.ravel(column) for name, column in thermostat().items()})
    config = {"algorithm": ALGORITHM, "data": frame, "updates": 20, "seeds": [0, 1]}
    msrl_core.train_seeds(config, out=tmp_path, workers=1, progress=False)
    runs = msrl_core.resume_seeds(tmp_path, {"data": frame, "updates": 30}, workers=1, progress=False)
    assert [run.summary["updates"] for run in runs] == [30, 30]


def test_predict_picks_the_columns_of_a_table_by_name(tmp_path):
    logs = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=["indoor", "outdoor", "power"])
    data = {"path": logs, "observation": ["indoor", "outdoor"], "action": ["power"], "episode": False}
    agent = msrl_core.load(train(tmp_path, data, {"updates": 1, "eval.every": 0}))
    expected = agent.predict([[1.0, 2.0]])
    assert agent.predict([[2.0, 1.0]]) != expected
    today = pd.DataFrame({"note": ["cold"], "outdoor": [2.0], "indoor": [1.0]})
    assert agent.predict(today) == expected and agent.predict(pd.DataFrame([[1.0, 2.0]])) == expected
    assert agent.predict(today.iloc[0]) == agent.predict({"outdoor": 2, "indoor": 1}) == expected[0]
    with pytest.raises(InputError, match="no column 'indoor'"):
        agent.predict(today[["outdoor", "note"]])

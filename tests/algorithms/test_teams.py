from pathlib import Path

import numpy as np
import pytest

import msrl_core
from msrl_core import InputError
from msrl_core.environment import Space
from msrl_core.testing import StopAt
from msrl_core.testing.tasks import Task, TeamMatch
from msrl_core.utils.callback import Callback

MAPPO = {"type": "mappo", "hidden": [16], "rollout": 8, "batch_size": 64, "learning_rate": 1e-2, "gamma": 0}


class Duel(Task):
    """The seeker earns 1 for naming the hider's action, which the hider then loses 5 for."""

    observation_space = Space(1, np.float32, batch_shape=2)
    action_space = Space((), np.int32, 0, 3, batch_shape=2)
    reward_space = Space((), np.float32, batch_shape=2)
    teams = {"seeker": (0,), "hider": (1,)}

    def show(self, cue):
        return np.ones((2, 1))

    def reward(self, action):
        return (action[0] == action[1]) * np.array([1, -5])


def always_two(observation, mask, generator):
    return np.full(observation.shape[:2], 2)


def train(out, teams, **overrides):
    config = {"algorithm": MAPPO | {"teams": teams}, "env": Duel, "steps": 3000, "eval.every": 1000}
    return msrl_core.train(config, overrides, out=out, progress=False)


def weights(run, team):
    return {name: array for name, array in run.checkpoints.find("best").read("policy").items() if name.startswith(team)}


def test_a_side_learns_against_a_script_and_is_then_frozen_for_the_other(tmp_path):
    first = train(tmp_path / "first", {"hider": always_two})
    scores = msrl_core.evaluate(first, {"env": Duel, "algorithm.teams.hider": always_two})
    assert (scores.mean_return, scores.info) == (4, {"seeker_return": 4, "hider_return": -20})
    assert (first.episodes["return"] == first.episodes["seeker_return"]).all()

    second = train(tmp_path / "second", {"seeker": "frozen"}, init_from=first)
    seeker, hider = msrl_core.load(second).predict(np.ones((2, 1)))
    assert seeker == 2 != hider
    assert (second.episodes["return"] == second.episodes["hider_return"]).all()
    np.testing.assert_equal(weights(second, "seeker"), weights(first, "seeker"))
    with pytest.raises(InputError, match="weights are untrained"):
        train(tmp_path / "third", {"hider": "frozen"}, init_from=first)


def test_a_random_team_plays_alike_in_each_evaluation_so_a_resume_changes_no_score(tmp_path):
    config = {"algorithm": MAPPO | {"teams": {"hider": "random"}}, "env": Duel, "steps": 1024, "eval.every": 256}
    straight = msrl_core.train(config, out=tmp_path / "straight", progress=False)
    resumed = msrl_core.train(config, out=tmp_path / "resumed", callbacks=[StopAt(512)], progress=False)
    msrl_core.resume(resumed, {"env": Duel}, progress=False)
    np.testing.assert_equal(resumed.metrics["eval/mean_return"], straight.metrics["eval/mean_return"])
    assert resumed.summary["best"] == straight.summary["best"]

    first, again, other = (msrl_core.evaluate(straight, {"env": Duel}, seed=seed).returns for seed in (1, 1, 2))
    assert first == again != other  # only the hider's draws decide a return


def test_opposed_teams_that_both_learn_have_their_own_metrics_and_keep_the_newest_as_best(tmp_path):
    run = train(tmp_path, {})
    assert {"seeker/loss", "hider/loss"} <= run.metrics.keys()
    assert run.summary["best"]["steps"] == run.summary["steps"]


@pytest.mark.parametrize(
    ("teams", "message"),
    [
        ({"hidder": "random"}, "Did you mean 'hider'"),
        ({"hider": "random", "seeker": "random"}, "no team to train"),
        ({"seeker": "frozen"}, "without init_from"),
        ({"hider": "frozn"}, "must be learn, frozen, random"),
        ({"hider": lambda observation, mask, generator: observation[..., 0] + 2}, "script returned"),
    ],
)
def test_a_mistake_in_teams_is_named(tmp_path, teams, message):
    with pytest.raises(InputError, match=message):
        train(tmp_path, teams)


@pytest.mark.parametrize(
    ("name", "env", "message"), [("ppo", "tag", "Use mappo"), ("qmix", "CartPole-v1", "single agent")]
)
def test_the_wrong_kind_of_algorithm_is_refused(name, env, message):
    with pytest.raises(InputError, match=message):
        msrl_core.train({"algorithm": name, "env": env})


class Hidden(TeamMatch):
    """The reward is the cue, which only the global state shows."""

    global_state_space, restorable = Space(1, np.float32), False

    def show(self, cue):
        return np.zeros(2, np.int32)

    def global_state(self):
        return [self.cue]

    def reward(self, action):
        return float(self.cue)


@pytest.mark.parametrize(("name", "error"), [("mappo", 0), ("ippo", 2 / 3)])
def test_only_the_central_critic_sees_the_global_state(tmp_path, name, error):
    config = {"algorithm": MAPPO | {"type": name, "normalize_rewards": False}, "env": Hidden, "steps": 6000}
    run = msrl_core.train(config, ["eval.every=0"], out=tmp_path, callbacks=[StopAt(3000)], progress=False)
    msrl_core.resume(run, progress=False)
    assert run.metrics["value_loss"][-10:, 1].mean() == pytest.approx(error, abs=0.08)


class Crowd(Task):
    """Ten agents. The reward is the cue, which only one entry of a long global state shows, in odd units."""

    observation_space = Space(1, np.float32, batch_shape=10)
    action_space = Space((), np.int32, 0, 2, batch_shape=10)
    global_state_space = Space(95, np.float32)

    def show(self, cue):
        return np.zeros((10, 1))

    def global_state(self):
        return np.arange(95) * 1e3 + (np.arange(95) == 93) * self.cue

    def reward(self, action):
        return float(self.cue)


@pytest.mark.parametrize("memory", [{}, {"memory": 8, "sequence": 2}])
def test_a_large_team_stores_its_state_once_a_step_and_its_critic_sees_all_of_it(tmp_path, memory):
    config = {"algorithm": MAPPO | memory | {"batch_size": 12}, "env": {"type": Crowd, "number": 3}, "steps": 600}
    run = msrl_core.train(config, ["eval.every=300"], out=tmp_path, progress=False)
    assert run.summary["engine"] == "cpu" and run.metrics["value_loss"][-5:, 1].mean() < 0.05  # 1 without the state
    assert not any(
        95 in array.shape[1:]
        for name, array in run.checkpoints.find("last").read("training").items()
        if name.startswith("buffer")
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "term"),
    [
        ({"type": "coma", "rollout": 8}, "q_loss"),
        ({"type": "maddpg", "learning_starts": 60, "train_every": 3}, "loss"),
    ],
)
def test_a_critic_of_joint_actions_sees_all_of_a_large_teams_state(tmp_path, algorithm, term):
    algorithm = algorithm | {"hidden": [16], "batch_size": 12, "learning_rate": 1e-2, "gamma": 0}
    config = {"algorithm": algorithm, "env": {"type": Crowd, "number": 3}, "steps": 1200, "eval.every": 0}
    assert msrl_core.train(config, out=tmp_path, progress=False).metrics[term][-1, 1] < 0.1  # 1 without the state


@pytest.mark.slow
@pytest.mark.parametrize(("config", "term"), [("QMIX", "deviation"), ("MAPPO", "penalty")])
def test_the_example_with_its_own_mixer_and_losses_runs_on_the_cpu_engine(tmp_path, monkeypatch, config, term):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    import team_research

    class Saved(Callback):
        def end(self, params):
            (self.value,) = (
                array for name, array in params.trainer.snapshot()["training"].items() if f"log_{term}" in name
            )

    saved = Saved()
    run = msrl_core.train(
        getattr(team_research, config), ["steps=4096", "eval.every=0"], out=tmp_path, callbacks=[saved]
    )
    assert run.summary["engine"] == "cpu"
    assert saved.value != 0 and run.metrics[term][-1, 1] == pytest.approx(np.exp(saved.value), abs=0.01)

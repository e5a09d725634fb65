"""What a user's own task needs of a run: its `info`, the choice of the best policy, callbacks and fine-tuning."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import msrl_core
from msrl_core import InputError, Run
from msrl_core.utils.callback import Callback

WALK = {"algorithm": "q-learning", "env": "walks:Walk", "steps": 1000}

pytestmark = pytest.mark.usefixtures("tasks")


def test_log_info_reaches_episodes_tensorboard_and_eval(msrl):
    run = msrl_core.train(WALK, {"log_info": ["early", "days", "absent"], "env.number": 2}, out="run")
    episodes = run.episodes
    assert episodes["days"].tolist() == episodes["length"].tolist()
    assert set(episodes["early"]) == {7} and np.isnan(episodes["absent"]).all()
    assert b"episode/days" in next(Path("run/tensorboard").iterdir()).read_bytes()
    scores = json.loads(msrl("eval run --json").out)
    assert (scores["early"], scores["days"], scores["mean_return"]) == (7, 4, -4)
    assert json.loads(msrl("eval run --json log_info=[arrived]").out)["arrived"] == 1
    assert "a list" in msrl("eval run log_info=arrived", 2).err


def test_episodes_reach_callbacks_together_and_one_by_one_as_they_are_logged():
    together, single = [], []

    class Together(Callback):
        def episodes_end(self, params):
            together.extend(episode.length for episode in params.episodes)

        def iteration_end(self, params):
            assert (params.cur_episode, params.steps) == (len(together) - 1, together[-1])

    class Single(Callback):
        def episode_end(self, params):
            single.append((params.cur_episode, params.steps))

    runs = [msrl_core.train(WALK, {"env.number": 4}, callbacks=[kind()]) for kind in (Together, Single)]
    assert runs[0].episodes["length"].tolist() == runs[1].episodes["length"].tolist() == together
    assert single == list(enumerate(together))


def test_the_metric_chooses_the_best_checkpoint():
    run = msrl_core.train(WALK, {"log_info": ["days"], "eval.metric": "days", "eval.every": 10})
    steps, days = run.metrics["eval/days"].T
    assert run.summary["best"] == {"steps": steps[days == 12].max(), "metric": "days", "score": 12}
    assert [msrl_core.evaluate(run, checkpoint=which).info["days"] for which in ("best", "last")] == [12, 4]


def test_a_metric_that_no_step_gives_is_named():
    with pytest.raises(InputError, match="no step's info had 'absent'"):
        msrl_core.train(WALK, {"log_info": ["absent"], "eval.metric": "absent"})


def test_a_misspelt_metric_is_corrected_on_a_resume_until_a_policy_is_chosen():
    with pytest.raises(InputError, match="Did you mean 'days'"):
        msrl_core.train(WALK, {"eval.metric": "dais", "eval.every": 100}, out="run")
    run = msrl_core.resume("run", {"eval.metric": "days", "eval.mode": "min"})
    assert (run.summary["best"]["metric"], run.summary["best"]["score"]) == ("days", 4)
    with pytest.raises(InputError, match=r"cannot change eval\.metric"):
        msrl_core.resume(run, {"eval.metric": "mean_return", "steps": 2000})


def test_runs_in_different_environments_are_scored_but_not_averaged(msrl):
    msrl_core.train(WALK, {"env.max_episode_steps": 20}, out="mixed/long")
    msrl_core.train(WALK, {"env.max_episode_steps": 3, "env.number": 2}, out="mixed/short")
    printed = msrl("eval mixed").out
    assert "short: mean return" in printed and "different environments" in printed and "Mean return" not in printed
    assert json.loads(msrl("eval mixed --json").out)["mean_return"] is None
    assert "over 2 runs" in msrl("eval mixed env.max_episode_steps=20").out


def test_a_metric_of_an_episodes_end_waits_for_an_episode_that_ends():
    short = {"log_info": ["days"], "eval.metric": "days", "eval.every": 1, "eval.max_steps": 4, "steps": 300}
    run = msrl_core.train(WALK, short)
    assert len(run.metrics["eval/days"]) < len(run.metrics["eval/mean_return"])  # the first policies were too slow
    assert run.summary["best"]["score"] == 4


def test_stop_at_ends_the_run_at_the_first_evaluation_that_reaches_it():
    run = msrl_core.train(WALK, {"eval.stop_at": -4, "eval.every": 10})
    steps, scores = run.metrics["eval/mean_return"].T
    assert (scores[:-1] < -4).all() and scores[-1] == -4
    assert run.summary["steps"] == steps[-1] < 1000


def test_a_callback_sees_info_records_and_stops():
    class Counter(Callback):
        def episode_end(self, params):
            params.record({"twice": 2 * params.info["days"] / params.steps})
            if params.info["arrived"]:
                params.stop()

    run = msrl_core.train(WALK, {"steps": 10**6}, callbacks=[Counter()])
    assert set(run.metrics["twice"][:, 1]) == {2}
    assert run.summary["steps"] < 10**5 and run.summary["best"]["steps"] == run.summary["steps"]


def test_init_from_starts_with_the_weights_and_the_normaliser():
    config = {"algorithm": {"type": "ppo", "rollout": 16}, "env": "CartPole-v1", "steps": 256, "eval.every": 0}
    config["preset"] = False
    first = msrl_core.train(config)
    saved = first.checkpoints.find("best").read("policy")

    class Compare(Callback):
        def begin(self, params):
            self.policy = {name: array.copy() for name, array in params.trainer.snapshot()["policy"].items()}

    compare = Compare()
    second = msrl_core.train(config, {"init_from": first, "env": "gym:CartPole-v1", "seed": 1}, callbacks=[compare])
    kept = [name for name in saved if not name.startswith("returns/")]  # The new task's rewards are measured anew.
    np.testing.assert_equal([compare.policy[name] for name in kept], [saved[name] for name in kept])
    assert any(name.startswith("observations") for name in saved)
    assert second.summary["steps"] == 256
    with pytest.raises(InputError, match="Cannot start from"):
        msrl_core.train(config, {"init_from": first, "algorithm.hidden": [8]})


def test_a_run_on_gymnasiums_task_can_be_scored_on_its_twin():
    run = msrl_core.train({"algorithm": "q-learning", "env": "gym:CliffWalking-v1", "episodes": 600, "eval.every": 0})
    assert msrl_core.evaluate(run, ["env=CliffWalking-v1"]).returns == msrl_core.evaluate(run).returns


def test_a_mismatch_names_the_space_and_leaves_no_run(msrl, tasks):
    def three_actions():
        env = tasks.Walk()
        env.action_space = gymnasium.spaces.Discrete(3)
        return env

    run = msrl_core.train(WALK, out="run")
    for change, space in (({"env.kwargs.size": 6}, "observation"), ({"env": three_actions}, "action")):
        with pytest.raises(InputError, match=f"the {space} space"):
            msrl_core.train(WALK, {"init_from": run, **change})
    assert "the observation space" in msrl("eval run env.kwargs.size=6", 2).err
    assert not Path("runs").exists()


def test_a_name_from_another_main_program_is_never_resolved(msrl, tasks, monkeypatch):
    walk = type("Walk", (tasks.Walk,), {"__module__": "__main__"})
    run = msrl_core.train(WALK, {"env": walk}, out="run")
    monkeypatch.setattr("__main__.Walk", lambda: pytest.fail("It was resolved."), raising=False)
    for words in ("eval run", "train --resume run steps=2000", "train run/config.json", "check run/config.json"):
        assert "'__main__:Walk'" in msrl(words, 2).err
    assert msrl_core.load(run).predict(0) == 1
    assert "Mean return -4.00" in msrl("eval run env=walks:Walk").out
    msrl("train --resume run steps=1100 env=walks:Walk")
    msrl("eval run")
    assert Run("run").summary["steps"] == 1100


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("env.kwargs.extra", object()),
        ("env.kwargs.extra", [json.dumps]),
        ("env.wrappers", [lambda env: env]),
        ("env.wrappers", [{"type": gymnasium.wrappers.TransformReward, "func": float}]),
    ],
)
def test_what_cannot_be_saved_is_asked_for_again(key, value):
    run = msrl_core.train(WALK, {key: value})
    with pytest.raises(InputError, match=f'"{key}": '):
        msrl_core.evaluate(run)
    assert msrl_core.evaluate(run, {key: value}).mean_return == -4


def test_importable_classes_and_plain_data_are_saved(tasks):
    wrappers = [gymnasium.wrappers.OrderEnforcing, {"type": gymnasium.wrappers.TimeLimit, "max_episode_steps": 3}]
    changes = {"env": tasks.Walk, "env.wrappers": wrappers, "env.kwargs.extra": {"a": np.arange(2)}}
    run = msrl_core.train(WALK, changes | {"algorithm.epsilon": {"start": 1}})
    assert msrl_core.evaluate(run, episodes=2).lengths == [3, 3]

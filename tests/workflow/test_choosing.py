"""Choosing the best policy on held-out data, by a cost, and under limits."""

import csv
import json
from pathlib import Path

import attrs
import gymnasium
import numpy as np
import pytest

import msrl_core
import msrl_tune
from msrl_core import InputError, setting
from msrl_core.agent import Evaluation
from msrl_core.discovery import installed_registry
from msrl_core.utils.callback import Callback
from msrl_evaluation.limits import check_limits
from msrl_runs.metric import is_running_total

QLearning = installed_registry().find("algorithm", "q-learning").load()


class Shop(gymnasium.Env):
    """Two steps. Action `a` earns `a * price` and wears the machine by `a + wear`. The bill is the sum of actions."""

    def __init__(self, price=1.0, wear=0.0, choices=4):
        self.price, self.wear = price, wear
        self.observation_space, self.action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(choices)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = self.bill = 0
        return 0, {}

    def step(self, action):
        self.time, self.bill = self.time + 1, self.bill + action
        info = {"bill": self.bill * self.price, "wear": action + self.wear}
        return 0, float(action * self.price), self.time == 2, False, info


class Climb(Callback):
    """Makes the policy at the evaluations after 10, 20, 30 and 40 steps take the action 0, 1, 2 and 3."""

    def iteration_begin(self, params):
        (table,) = [array for array in params.vars.values() if np.shape(array) == (1, 4)]
        table[...] = 1e6 * (np.arange(4) == min(params.total_steps // 10, 3))


class Limited(QLearning):
    @attrs.frozen(kw_only=True)
    class Config(QLearning.Config):
        most_wear: float = setting(4.0, "The limit.")

    def limits(self):
        return {"wear": self.config.most_wear}


SHOP = {
    "algorithm": {"type": "q-learning", "learning_rate": 1e-6},
    "env": Shop,
    "steps": 40,
    "eval": {"every": 10},
    "callbacks": [Climb],
}


def train(*overrides, **options):
    return msrl_core.train(SHOP, overrides, progress=False, **options)


def limited(*overrides):
    return msrl_core.train({**SHOP, "algorithm": SHOP["algorithm"] | {"type": Limited}}, overrides, progress=False)


def test_held_out_data_chooses_the_policy_and_scores_it():
    run = train("eval.env.kwargs.price=-1")
    assert run.metrics["eval/mean_return"][:, 1].tolist() == [0, -2, -4, -6]
    assert run.summary["best"] == {"steps": 10, "metric": "mean_return", "score": 0}
    assert run.episodes["return"].min() >= 0
    cases = [(), ["eval.env=null"], ["env.kwargs.price=10"], ["eval.env.kwargs.price=5"]]
    assert [msrl_core.evaluate(run, each, checkpoint="last").mean_return for each in cases] == [-6, 6, 60, 30]


def test_eval_env_keeps_the_settings_that_it_does_not_name():
    run = train("env.kwargs.price=2", "eval.env.kwargs.wear=1", "log_info=[wear]")
    assert msrl_core.evaluate(run).means == {"mean_return": 12, "wear": 4}


def test_a_cost_chooses_the_policy_across_a_resume(msrl):
    run = train("eval.metric=bill", "eval.mode=min", "eval.env.kwargs.price=3", "steps=20", out="run")
    msrl_core.resume(run, ["steps=40"], progress=False)
    assert run.metrics["eval/bill"][:, 1].tolist() == [0, 6, 12, 18]
    assert run.summary["best"] == {"steps": 10, "metric": "bill", "score": 0}
    assert "Mean bill 18" in msrl("eval run --checkpoint last").out


def test_a_cost_of_each_step_is_scored_by_its_sum_or_as_logged(msrl):
    run = train("eval.metric=wear_sum", "eval.mode=min", "env.kwargs.wear=1", out="run")
    assert run.metrics["eval/wear_sum"][:, 1].tolist() == [2, 4, 6, 8]
    assert run.summary["best"] == {"steps": 10, "metric": "wear_sum", "score": 2}
    assert "Mean wear_sum 8" in msrl("eval run --checkpoint last").out
    assert "wear_sum" in msrl("compare run random --episodes 3").out
    assert "ambiguous" in msrl("compare run random eval.metric=wear", 2).err
    assert limited("eval.metric=wear").summary["best"]["score"] == 4
    assert train("eval.metric=wear", "log_info=[wear]").summary["best"]["score"] == 3


@pytest.mark.parametrize(
    ("values", "is_total"),
    [
        ([0, 0, 7], True),
        ([-1, -3, -3], True),
        ([2, 4, 3, 5, 7, 6, 9], True),
        ([2, 2, -1, 2, 2, -1, 3], False),
        ([100, 101, 99], False),
        ([1, 2, 3, 4, 5, 4, 3, 2, 1, 0], False),
    ],
)
def test_a_running_total_is_told_from_a_value_of_each_step(values, is_total):
    assert is_running_total([values, []]) is is_total


def test_stop_at_is_reached_from_above_with_mode_min():
    run = train("eval.mode=min", "eval.env.kwargs.price=-1", "eval.stop_at=-4")
    assert run.summary["steps"] == 30


@pytest.mark.parametrize("change", ["eval.mode=min", "eval.env.kwargs.price=2"])
def test_a_run_from_before_these_settings_resumes_but_cannot_change_them(change):
    run = train("steps=20")
    config = run.config
    del config["eval"]["mode"], config["eval"]["env"]
    Path(run, "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="cannot change eval"):
        msrl_core.resume(run, ["steps=40", change])
    assert msrl_core.resume(run, ["steps=40"], progress=False).summary["best"]["score"] == 6


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("eval.env.kwargs.choices=3", "but eval.env has"),
        ("eval.env.kwarg.price=3", "In eval.env: .* Did you mean"),
        ("eval.mode=low", "one of max, min"),
        ("eval.metric=return", "Use mean_return"),
        ("eval.metric=wear", r"eval.metric=wear_sum.*log_info=\[wear\]"),
        ("eval.metric=waer_sum", "Did you mean .?wear"),
        ("eval.metric=bil", "Did you mean .?bill"),
    ],
)
def test_mistakes_are_named(change, message):
    with pytest.raises(InputError, match=message):
        train(change)


def test_the_best_policy_is_the_best_that_keeps_the_limit(msrl, caplog):
    run = limited("eval.stop_at=5")  # which only a policy over the limit reaches
    assert run.config["eval"]["episodes"] == 50 and "nearest" not in caplog.text
    assert run.metrics["eval/wear_sum"][:, 1].tolist() == [0, 2, 4, 6]
    assert (run.summary["best"]["steps"], run.summary["best"]["score"]) == (30, 4)
    assert msrl_core.evaluate(run, episodes=3).sums == {"wear": [4, 4, 4]}
    assert "wear sums to 6 an episode, over its limit of 4" in msrl(f"eval {run.directory} --checkpoint last").out


def test_if_no_policy_keeps_the_limit_the_nearest_is_best_and_the_run_says_so(msrl):
    words = f"algorithm.learning_rate=1e-6 steps=40 eval.every=10 callbacks=[{__name__}:Climb] eval.env.kwargs.wear=3"
    out = msrl(f"train {__name__}:Limited {__name__}:Shop {words} --out run")
    assert msrl_core.Run("run").summary["best"]["steps"] == 10
    assert "No evaluated policy satisfied the limits" in out.err and "sums to 6 an episode, over its limit" in out.out
    assert "not a running total" in out.err


def test_a_limit_is_kept_only_with_a_margin_for_noise():
    played = Evaluation([0] * 4, [1] * 4, {}, 0, {"cost": [3, 3, 3, 7]})
    (check,) = check_limits(played, {"cost": 5})
    # The mean is 4 and the standard error 1. Student's t at 95% with 3 degrees of freedom is 2.353.
    assert (check.mean, check.upper) == (4, pytest.approx(6.353, abs=1e-3))
    assert check.excess == pytest.approx(1.353 / 5, abs=1e-3)
    assert check_limits(played, {"cost": 6.4})[0].excess == 0


@pytest.fixture
def tune(monkeypatch):
    monkeypatch.setattr("msrl_deploy_local.pool.is_importable", lambda _: False)
    monkeypatch.setattr("msrl_tune.figures.save_figures", lambda *_: None)
    table = {"search": "grid", "evaluations": 4, "fresh_seeds": 1, "finalists": 2}
    return lambda config, space: msrl_tune.tune(config | {"tune": table | {"space": space}}, progress=False)


def test_tuning_minimises_a_cost_on_held_out_data(tune):
    held_out = {"metric": "bill", "mode": "min", "episodes": 1, "env": {"kwargs": {"wear": 1}}}
    result = tune(SHOP | {"eval": held_out}, {"env.kwargs.price": [0.5, 2, 3, 4, 5, 6, 7, 8]})
    assert (result.settings, result.score) == ({"env.kwargs.price": 0.5}, 3)
    assert "nothing better" not in str(result)


def test_tuning_prefers_trials_that_keep_the_limits(tune):
    config = SHOP | {"algorithm": SHOP["algorithm"] | {"type": Limited}}
    result = tune(config | {"eval": {"episodes": 2, "metric": "wear"}}, {"env.kwargs.wear": [0, 1, 3]})
    with (result.directory / "trials.csv").open() as file:
        rows = {row["env.kwargs.wear"]: (row["score"], row["kept_limits"]) for row in csv.DictReader(file)}
    assert rows == {"0": ("4.0", "True"), "1": ("4.0", "True"), "3": ("6.0", "False")}
    assert result.settings["env.kwargs.wear"] != 3 and result.over_limits == []


def test_an_argument_outside_kwargs_is_sent_there():
    with pytest.raises(InputError, match=r"In eval\.env: .* write env\.kwargs\.price"):
        train("eval.env.price=3")


@pytest.mark.parametrize(("mode", "warned"), [("max", True), ("min", False)])
def test_the_last_lines_say_when_the_highest_value_of_a_key_was_chosen(msrl, mode, warned):
    train("eval.metric=bill", f"eval.mode={mode}", "steps=20", out="run")
    assert ("the highest bill" in msrl("train --resume run steps=30").out) == warned

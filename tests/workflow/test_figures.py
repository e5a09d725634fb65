"""The scores that a run reports, and the best policy that they choose."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

import msrl_core
import msrl_tune
from msrl_algos_tabular.algorithms import QLearning
from msrl_algos_tabular.training import TableTrainer
from msrl_core.state.files import to_json
from msrl_core.testing.tasks import Match
from msrl_core.utils.callback import Callback

CONFIG = {"algorithm": "q-learning", "env": "msrl_core.testing.tasks:Match", "steps": 300, "eval": {"every": 100}}


@pytest.fixture(autouse=True)
def _quick(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("msrl_report.callback.Report.end", lambda *_: None)
    monkeypatch.setattr("msrl_tune.figures.save_figures", lambda *_: None)


def train(*callbacks, **overrides):
    return msrl_core.train(CONFIG, overrides, callbacks=callbacks, progress=False)


def tune(**overrides):
    search = {"space": {"algorithm.gamma": [0.5]}, "trials": 1, "fresh_seeds": 1, "evaluations": 3}
    return msrl_tune.tune(CONFIG | {"tune": search}, overrides, workers=1, progress=False)


def reporting(info):
    """Return an environment whose episodes end with `info(env)`."""

    class Reporting(Match):
        episodes = 0

        def step(self, action):
            step = super().step(action)
            self.episodes += bool(step.done)
            return type(step)(step.state, step.reward, step.done, False, info(self) if step.done else {})

    return Reporting


def test_json_is_strict_and_keeps_infinity_and_text():
    text = to_json({'"NaN': [math.nan, -math.inf, "Infinity\\"]})
    assert json.loads(text, parse_constant=pytest.fail) == {'"NaN': [None, -math.inf, "Infinity\\"]}


@pytest.mark.parametrize("undefined", [math.nan, math.inf])
def test_a_score_that_is_not_finite_is_never_the_best(undefined):
    env = reporting(lambda env: {"margin": undefined if env.episodes == 1 else 9 - env.episodes})
    settings = {"env": env, "log_info": ["margin"], "eval.metric": "margin", "eval.episodes": 1}
    run = train(**settings)
    assert run.summary["best"] == {"steps": 200, "metric": "margin", "score": 7}
    assert msrl_core.evaluate(run, {"env": env}, episodes=1).to_json()["margin"] is None
    assert tune(**settings).search_score == 6


def test_episodes_that_are_cut_count_against_a_rate_and_leave_other_means_undefined():
    class Stuck(reporting(lambda env: {"win_rate": 1.0, "prize": 5.0})):
        length = property(lambda self: 99 if self.episodes else 4)

    run = train(env=Stuck, log_info=["win_rate", "prize"], **{"eval.every": 0})
    result = msrl_core.evaluate(run, {"env": Stuck, "eval.max_steps": 5}, episodes=10)
    assert (result.unfinished, result.info["win_rate"]) == (9, 0.1) and math.isnan(result.info["prize"])


def test_a_flag_that_only_successes_give_is_a_rate_over_all_episodes():
    env = reporting(lambda env: {"success": True} if env.episodes % 5 == 1 else {})
    run = train(env=env, log_info=["success"])
    assert run.metrics["episode/success"][:, 1].tolist() == run.metrics["eval/success"][:, 1].tolist() == [0.2] * 3


def test_an_evaluation_without_a_success_does_not_end_the_run():
    env = reporting(lambda env: {"success": True} if env.episodes == 2 else {})
    run = train(env=env, log_info=["success"], **{"eval.metric": "success", "eval.episodes": 1})
    assert run.summary["steps"] == 300 and run.summary["best"] == {"steps": 200, "metric": "success", "score": 1}


class Fussy(TableTrainer):
    """Likes step 200 best, and has a variable of its own."""

    def __init__(self, msrl):
        super().__init__(msrl)
        self.iterations = np.zeros(())

    def train_one_iteration(self):
        self.iterations += 1
        return super().train_one_iteration()

    def evaluate(self):
        return -abs(self.msrl.progress.steps - 200) - 1

    def trainable_variables(self):
        return {"iterations": self.iterations}


class FussyLearning(QLearning):
    def expand(self, spaces, copies):
        return super().expand(spaces, copies) | {"trainer": {"type": Fussy}}


def test_a_trainers_own_evaluate_and_variables_make_the_best_checkpoint():
    run = train(algorithm=FussyLearning)
    assert run.summary["best"] == {"steps": 200, "metric": "mean_return", "score": -1}
    assert run.checkpoints.find("best").read("policy")["iterations"] == 2
    further = train(algorithm=FussyLearning, init_from=run.directory)
    assert further.checkpoints.find("last").read("policy")["iterations"] == 2 + 3
    assert tune(algorithm=FussyLearning).search_score == -101


def test_a_callbacks_evaluate_follows_the_runs_settings():
    class Score(Callback):
        def end(self, params):
            self.score = params.evaluate()

    run = train(score := Score(), **{"eval.max_steps": 2})
    assert score.score == run.metrics["eval/mean_return"][-1, 1] <= 2


def test_fine_tuning_that_only_gets_worse_keeps_the_policy_it_started_from():
    class Spoil(Callback):
        def episodes_end(self, params):
            for array in params.trainer.policy_state().values():
                if array.shape == (3, 3):
                    array[...] = 0

    source = train(**{"algorithm.epsilon": 1.0, "algorithm.gamma": 0.0})
    run = train(Spoil(), init_from=Path(source))
    assert run.summary["best"] == {"steps": 0, "metric": "mean_return", "score": 4}
    assert msrl_core.evaluate(run).mean_return == 4 > msrl_core.evaluate(run, checkpoint="last").mean_return

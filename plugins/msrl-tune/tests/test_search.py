import json
import statistics
from pathlib import Path

import optuna
import pytest
from matplotlib.image import imread

import msrl_core
from msrl_core import InputError, TrainingError
from msrl_runs.config.files import read_file
from msrl_tune import Result, resume, tune
from msrl_tune.figures import importances
from msrl_tune.final import rounds
from msrl_tune.trial import run_trial

X = {"x": {"low": -10, "high": 10}}
MATCH = {"algorithm": "q-learning", "env": "msrl_core.testing.tasks:Match", "steps": 8, "eval": {"episodes": 20}}
pytestmark = pytest.mark.usefixtures("here")


def test_a_grid_tries_each_point_and_finds_the_best(dial, rows, no_figures):
    result = tune(dial({"x": [1, 3], "y": {"low": -1, "high": 1}}, search="grid", prune=False), out="s")
    scores = {(row["env.x"], row["env.y"]): float(row["score"]) for row in rows("s")}
    assert scores == {(str(x), str(y)): -((x - 3) ** 2) - abs(y) for x in (1, 3) for y in (-1, 0, 1)}
    assert (result.settings, result.scores, result.given_scores) == ({"env.x": 3, "env.y": 0}, {1: 0}, {1: -9})


@pytest.mark.parametrize(("search", "learns"), [("random", False), ("tpe", True), ("genetic", True)])
def test_only_a_search_that_learns_closes_in(search, learns, dial, scripted):
    runs = scripted(lambda x, _: -abs(x - 3))
    result = tune(dial(X, search=search, trials=40, population=5), out="s")
    # A uniform draw from -10..10 is 5 away from 3 at the median.
    assert (statistics.median(abs(x - 3) for x, _ in runs[20:40]) < 2.5) == learns
    assert result.settings["env.x"] == min((x for x, _ in runs[:40]), key=lambda x: abs(x - 3))


def test_the_seed_decides_the_search(dial, scripted):
    def drawn(out, seed):
        runs = scripted(lambda x, _: x)
        tune(dial(X, trials=3) | {"seed": seed}, out=out)
        return [x for x, _ in runs[:3]]

    assert drawn("a", 0) == drawn("b", 0) != drawn("c", 1)


def test_a_trial_behind_the_median_is_pruned_once_it_has_had_its_chance(dial, rows, no_figures):
    tune(dial(X, search="random", trials=12), out="s")
    complete = []
    for row in rows("s"):
        behind = len(complete) >= 5 and float(row["score"]) < statistics.median(complete)
        assert (row["state"], row["trained_steps"]) == (("pruned", "4") if behind else ("complete", "10"))
        complete += [] if behind else [float(row["score"])]
    assert 5 < len(complete) < 12


def test_a_trial_scores_the_mean_of_its_seeds_as_train_would_score_each():
    trained = [msrl_core.train(MATCH, {"seed": seed, "eval.every": 8}, progress=False) for seed in (1, 2, 3)]
    each = [run.summary["best"]["score"] for run in trained]
    assert len(set(each)) > 1
    scores = run_trial({**MATCH, "algorithm": {"type": "q-learning"}, "env": {"type": MATCH["env"]}}, [1, 2, 3], 2)
    assert scores.curve[1::2] == pytest.approx([each[0], statistics.fmean(each[:2]), statistics.fmean(each)])
    assert scores.steps == 24


@pytest.mark.parametrize(
    ("override", "seeds"), [("tune.seeds=2", ["1000000 1000001", "1000002 1000003"]), ("seeds=4..5", ["4 5", "4 5"])]
)
def test_several_seeds_a_trial(override, seeds, dial, rows, no_figures):
    tune(dial(X, trials=2), [override], out="s")
    assert [(row["seeds"], row["trained_steps"]) for row in rows("s")] == [(each, "20") for each in seeds]


def test_the_final_halves_the_field_and_doubles_the_seeds():
    assert [[*rounds(count)] for count in (1, 2, 5)] == [[], [(2, 2)], [(5, 2), (3, 4), (2, 8)]]


def test_neither_luck_nor_settings_that_sometimes_fail_win_the_final(dial, scripted):
    def score(x, seed):
        if x == 3 and seed == 100_001:
            raise TrainingError("It diverged.")
        return {1: 100 if seed >= 1_000_000 else 0, 2: 5, 3: 50}.get(x, 1)

    runs = scripted(score)
    result = tune(dial({"x": [1, 2, 3, 4]}, search="grid", finalists=4), out="s")
    assert (result.settings, result.score) == ({"env.x": 2}, 5)
    assert len(set(runs)) == len(runs) == 4 + 4 * 2 + 2 * 2 + 2


def test_a_failed_trial_is_recorded_as_text_and_the_rest_go_on(dial, rows, no_figures):
    space = {"fault": ["raise", ""], "label": ["=1+1"], "x": [1, 3]}
    result = tune(dial(space, search="grid"), out="s")
    assert (result.trials, result.score) == ({"complete": 2, "pruned": 0, "failed": 2}, 0)
    for row in rows("s"):
        assert (row["state"] == "failed") == (row["env.fault"] == "raise") == ("the dial broke" in row["error"])
        assert row["env.label"] == "'=1+1"
        assert not row["error"].startswith("=")


def test_a_study_with_no_complete_trial_says_why(dial):
    with pytest.raises(TrainingError, match=r"Every trial failed.*the dial broke"):
        tune(dial({"fault": ["raise"]}, trials=2), out="s")
    assert not Path("s/best.toml").exists()


def test_an_interrupted_study_repeats_no_run_that_had_ended(dial, scripted, rows):
    def score(x, seed):
        if len(runs) in (3, 7):  # in the search, then in the final
            raise KeyboardInterrupt
        return x

    runs = scripted(score)
    with pytest.raises(KeyboardInterrupt):
        tune(dial(X, trials=4, finalists=2), out="s")
    assert len(rows("s")) == 2
    with pytest.raises(KeyboardInterrupt):
        resume("s")
    resume("s")
    assert [index for index in range(1, len(runs)) if runs[index] in runs[:index]] == [3, 7]
    assert len(runs) == 4 + 2 * 2 + 2 + 2
    assert resume("s", ["tune.trials=6"]).trials["complete"] == len({row["env.x"] for row in rows("s")}) == 6


def test_a_study_stays_in_a_folder_whose_name_means_something_in_a_url(dial, scripted):
    scripted(lambda x, _: x)
    tune(dial(X, trials=1), out=(folder := Path("a?b%20{c}#d")))
    assert resume(folder, ["tune.trials=2"]).trials["complete"] == 2
    assert list(Path().iterdir()) == [folder] and (folder / "study.db").is_file()


def test_a_folder_holds_one_search_only(dial, scripted):
    scripted(lambda x, _: x)
    tune(dial(X, trials=1), out="s")
    with pytest.raises(InputError, match="steps was 10 and is now 20"):
        resume("s", ["steps=20"])
    with pytest.raises(InputError, match=r"tune\.space\.env\.x was"):
        tune(dial({"x": [1]}), out="s")
    with pytest.raises(InputError, match="not a study"):
        resume(".")
    with pytest.raises(InputError):
        tune(dial(X), out=".")
    Path("s/study.db").write_text("damaged" * 100)
    with pytest.raises(InputError, match="Cannot read the study"):
        resume("s")


def test_the_best_config_trains_as_written_to_the_score_that_was_reported(msrl):
    space = "tune.space.algorithm.epsilon=[0.5,1] tune.space.steps=[8,12] tune.search=grid tune.fresh_seeds=1"
    status, out, _ = msrl(f"tune q-learning {MATCH['env']} {space} --out s")
    advice = "Keep that one, or train the search's best with: msrl train s/best.toml"  # the given budget is far larger
    assert (status, out.splitlines()[-1]) == (0, advice)
    result, best = json.loads(Path("s/result.json").read_text()), read_file("s/best.toml")
    assert result["settings"] == {"algorithm.epsilon": best["algorithm"]["epsilon"], "steps": best["steps"]}
    assert msrl("train s/best.toml seed=1 --out r")[0] == 0
    last = [line for line in Path("r/metrics.csv").read_text().splitlines() if "eval/mean_return" in line][-1]
    assert {"1": pytest.approx(float(last.split(",")[2]))} == result["scores"]
    assert all(imread(f"s/{name}.png").std() > 0 for name in ("history", "importance"))


def test_a_config_with_a_null_is_written_as_json(dial, no_figures):
    result = tune(dial({"x": [3]}, trials=1), {"eval.max_steps": None}, out="s")
    assert result.config == Path("s/best.json")
    assert msrl_core.train(result.config, progress=False).summary["best"]["score"] == 0


def test_the_setting_that_decides_the_score_is_the_most_important():
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1) + 0 * trial.suggest_float("y", 0, 1), 50)
    assert importances(study.trials)["x"] > 0.7
    assert importances(study.trials[:1]) == {}


def test_a_neural_trial_with_new_numbers_exports_no_graph(monkeypatch):
    from msrl_engine_mindspore import graph

    def trial(**settings):
        algorithm = {"type": "dqn", "hidden": [8], "learning_starts": 10, **settings}
        return run_trial({"algorithm": algorithm, "env": {"type": MATCH["env"]}, "steps": 40}, [0], 1)

    trial()
    monkeypatch.setattr(graph, "write_mindir", lambda *_: pytest.fail("It exported a graph."))
    assert trial(learning_rate=0.02, gamma=0.5, n_step=2, target_every=7, epsilon={"end": 0.123}).steps == 40


@pytest.mark.parametrize(("score", "advice"), [(None, "Keep"), (1.0, "Keep"), (2.0, "Train"), (3.0, "Train")])
def test_a_config_that_scores_below_the_given_one_is_not_recommended(score, advice):
    found = {"trial": 0, "settings": {}, "metric": "mean_return", "search_score": 9.0, "trials": {"complete": 1}}
    result = Result(directory=Path(), config=Path("best.toml"), scores={1: score}, given_scores={1: 2.0}, **found)
    assert str(result).splitlines()[-1].startswith(advice)


def test_a_study_keeps_the_defaults_that_it_began_with(dial, scripted, monkeypatch):
    scripted(lambda x, seed: x)
    tune(dial({"x": [1, 2, 3]}, trials=1), out="study", progress=False)
    monkeypatch.setattr("msrl_algos_tabular.algorithms.QLearning.defaults", {"algorithm": {"gamma": 0.5}})
    for trials in (2, 3):
        result = resume("study", {"tune.trials": trials}, progress=False)
        assert read_file(result.config)["algorithm"]["gamma"] == 0.99

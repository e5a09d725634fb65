from pathlib import Path

import pytest

from msrl_core import InputError
from msrl_core.discovery import installed_registry
from msrl_runs.config.files import read_file
from msrl_runs.config.layers import read_layers
from msrl_runs.config.plain import flattened, unstructure
from msrl_runs.config.run import resolve_algorithm
from msrl_tune import tune
from msrl_tune.plan import Plan
from msrl_tune.space import dimension, entries

PPO = {"algorithm": "ppo", "env": "msrl_core.testing.tasks:Match"}


def planned(space=None, overrides=(), **settings):
    return Plan.read(PPO | {"tune": {"space": space} | settings}, overrides)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({}, "space is empty"),
        ({"algorithm": {}}, "space is empty"),
        ({"algorithm.gama": [0.9]}, "Did you mean 'gamma'"),
        ({"gamma": [0.9]}, "algorithm.gamma"),
        ({"algoritm.gamma": [0.9]}, "algorithm"),
        ({"algorithm.gamma": []}, "a list of choices"),
        ({"algorithm.gamma": 0.9}, "a list of choices"),
        ({"algorithm.gamma": [0.9, 0.9]}, "same choice twice"),
        ({"algorithm.gamma": [0.9, 1.5]}, "1.5"),
        ({"algorithm.gamma": {"low": 0.5, "high": 2}}, "cannot be searched"),
        ({"algorithm.gamma": {"low": 0.9, "high": 0.5}}, "below high"),
        ({"algorithm.gamma": {"low": 0.9}}, "high"),
        ({"algorithm.gamma": {"low": 0.5, "hihg": 0.9}}, "hihg"),
        ({"algorithm.gamma": {"min": 0.5, "max": 0.9}}, "low = "),
        ({"algorithm.gamma": {"low": float("nan"), "high": 0.9}}, "low"),
        ({"algorithm.gamma": {"low": 0, "high": 0.9, "log": True}}, "above 0"),
        ({"algorithm.gamma": {"low": 0.5, "high": 0.9, "step": 0.3}}, "must divide"),
        ({"algorithm.epochs": {"low": 1.5, "high": 4}}, "1.5"),
        ({"algorithm.epochs": {"low": 1, "high": 4, "step": 0.5}}, "whole step"),
        ({"algorithm.activation": ["tanh", "rleu"]}, "rleu"),
        ({"steps": [10], "episodes": [10]}, "one budget"),
        ({"seed": [1, 2]}, "Search settings of"),
    ],
)
def test_a_bad_space_is_refused_before_any_work(space, message):
    with pytest.raises(InputError, match=message):
        tune(PPO | {"tune": {"space": space}}, out="study")
    assert not Path("study").exists()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["tune.spaces.algorithm.gamma=[0.9]"], "tune.space"),
        (["tune.search=bayes"], "tpe"),
        (["tune.trials=0"], "tune.trials"),
        (["tune.seed=1"], "outside tune"),
        (["tune.seeds=2", "seeds=0..1"], "Keep one"),
        (["tune=5"], "must be a table"),
        (["tune.search=grid", "tune.points=1000"], "over 100,000 points"),
        (["tune.search=grid", "tune.space.steps={low: 1, high: 1000000000000, step: 1}"], "over 100,000 points"),
    ],
)
def test_bad_settings_are_refused(overrides, message):
    with pytest.raises(InputError, match=message):
        Plan.read(PPO, overrides)


def test_a_grid_has_every_combination_once():
    space = {
        "learning_rate": {"low": 1e-4, "high": 1e-2, "log": True},
        "epochs": {"low": 1, "high": 2},
        "clip": {"low": 0.1, "high": 0.4, "step": 0.1},
        "hidden": [[8], [8, 8]],
    }
    plan = planned({"algorithm": space}, search="grid", trials=1000)
    points = [tuple(map(repr, plan.values(point).values())) for point in plan.grid]
    assert plan.trials == len(set(points)) == 3 * 2 * 4 * 2
    assert [sorted(set(axis)) for axis in zip(*points, strict=True)] == [
        ["0.0001", "0.001", "0.01"],
        ["1", "2"],
        ["0.1", "0.2", "0.3", "0.4"],
        ["[8, 8]", "[8]"],
    ]


def test_whole_ends_do_not_make_a_fractional_setting_whole():
    plan = planned({"algorithm.gae_lambda": {"low": 0, "high": 1}}, search="grid")
    assert sorted(point["algorithm.gae_lambda"] for point in plan.grid) == [0, 0.5, 1]


def test_a_budget_can_be_a_range():
    plan = planned({"steps": {"low": 10, "high": 30}}, search="grid")
    assert sorted(plan.config(point)["steps"] for point in plan.grid) == [10, 20, 30]


def test_an_override_leaves_the_default_space():
    assert planned().space.keys() - planned(overrides=["algorithm.gamma=0.5"]).space.keys() == {"algorithm.gamma"}


@pytest.mark.parametrize("entry", installed_registry().entries("algorithm"), ids=lambda entry: entry.name)
def test_each_algorithm_takes_all_of_its_default_space(entry):
    def resolve(key, value):
        table = read_layers({"algorithm": entry.name}, {key: value})["algorithm"]
        return flattened({"algorithm": unstructure(resolve_algorithm(table, installed_registry()).config)})[key]

    if not entry.package.startswith("msrl-algos-"):
        pytest.skip("not built in")
    space = entries(read_file(entry.load().search_space))
    assert len([dimension(key, given, resolve) for key, given in space.items()]) >= 3


@pytest.mark.parametrize(("overrides", "count"), [([], 50), (["tune.seeds=3"], 150), (["seeds=[0, 1, 4294967295]"], 3)])
def test_no_seed_serves_two_purposes(overrides, count):
    plan = planned({"algorithm.gamma": [0.9]}, overrides)
    trials = {seed for number in range(50) for seed in plan.trial_seeds(number)}
    assert len(trials) == count
    seeds = [*trials, *plan.final_seeds(8), *plan.fresh_seeds]
    assert len(set(seeds)) == len(seeds) == len(trials) + 8 + 5
    assert max(seeds) < 2**32

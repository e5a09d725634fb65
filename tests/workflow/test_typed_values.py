import collections
import dataclasses
import enum
import functools
import http
import json
import math
import pathlib
from typing import Any

import attrs
import numpy as np
import pytest

import msrl_core
from msrl_core import InputError
from msrl_core.config.structure import structure
from msrl_core.environment import Environment, Space
from msrl_runs.config.layers import read_layers
from msrl_runs.config.typed import is_unsaved, read_value, write_settings, write_value
from msrl_runs.unsaved import saved_config


class Colour(enum.IntEnum):
    RED = 1


Point = collections.namedtuple("Point", "x y")


@dataclasses.dataclass
class Costs:
    holding: float


def through_json(data):
    return json.loads(json.dumps(data, allow_nan=False))


@pytest.mark.parametrize(
    "value",
    [
        *((1, [2, (3,)]), {1, 2}, frozenset("a"), range(1, 9, 2), b"\0a", 1j, math.nan, (math.inf, -math.inf)),
        *({1: "a", (2, 3): None}, {"$python": 1}, collections.OrderedDict(b=1, a=2), collections.deque([1], 3)),
        *(np.array([[0.1, np.inf]], np.float32), np.zeros((0, 2), bool), np.array(["ab"]), np.array(3)),
        *(np.float64(0.5), np.uint8(3), np.bool_(True), np.dtype("f2"), np.float32),
        *(pathlib.Path("a/b"), Colour.RED, Point(1, 2), through_json, {"size": (3, 4), "type": Colour}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_comes_back_with_its_type(value):
    back = read_value(through_json(write_value(value)))
    assert (type(back), repr(back)) == (type(value), repr(value))


@pytest.mark.parametrize(
    "value",
    [Costs(1), functools.partial(max, 1), lambda: 1, {1: object()}, print, http.HTTPStatus.OK, type("A", (), {})],
)
def test_any_other_value_is_marked_as_unsaved(value):
    assert is_unsaved(through_json(write_value({"a": [value]})))


def test_a_file_cannot_name_a_function_of_python_itself():
    with pytest.raises(InputError, match="Cannot read the value"):
        read_layers({"env": {"kwargs": {"run": {"$python": {"import": "os:system"}}}}})


def test_only_settings_whose_type_is_not_declared_are_tagged():
    @attrs.frozen
    class Config:
        hidden: tuple[int, ...]
        rate: msrl_core.Schedule
        anything: Any
        costs: Any = attrs.field(default=Costs(1))

    config = Config((8, 8), msrl_core.Linear(start=1.0), (8, 8))
    written = through_json(write_settings(Config, attrs.asdict(config, recurse=False)))
    assert (written["hidden"], written["rate"]["start"], "costs" in written) == ([8, 8], 1, False)
    assert structure(Config, read_value(written)) == config


def test_a_deep_config_is_told_that_it_is_deep():
    deep = functools.reduce(lambda inner, _: [inner], range(2000), [])
    with pytest.raises(InputError, match="nested over 100 levels"):
        read_layers({"env": {"kwargs": {"a": deep}}})


class Coin(Environment):
    observation_space, action_space = Space((), np.int32, 0, 2), Space((), np.int32, 0, 2)

    @attrs.frozen
    class Config:
        kwargs: dict[str, Any] = attrs.Factory(dict)

    def __init__(self, params):
        self.kwargs = params["kwargs"]

    @property
    def config(self):
        return {"size": self.kwargs["size"]}

    def reset(self):
        return np.int32(0)

    def step(self, action):
        return np.int32(1), self.kwargs["pay"][int(action)] - self.kwargs["costs"].holding, True


def test_a_run_gives_its_values_back_or_asks_for_them(tmp_path):
    kwargs = {"size": (1, 2), "pay": {0: 3.0, 1: 3.0}, "costs": Costs(1), "limit": math.inf}
    config = {"algorithm": "q-learning", "env": {"type": Coin, "kwargs": kwargs}, "steps": 4, "eval.every": 0}
    run = msrl_core.train(config, out=tmp_path / "run", progress=False)
    json.loads((run.directory / "config.json").read_text(), parse_constant=pytest.fail)
    with pytest.raises(InputError, match=r"env\.kwargs\.costs = '.*Costs'"):
        msrl_core.evaluate(run)
    with pytest.raises(InputError, match="Costs, which could not be saved"):
        msrl_core.train(run.directory / "config.json")
    again = {"env.kwargs.costs": Costs(1)}
    assert saved_config(run, again)["env"]["kwargs"] == kwargs
    assert msrl_core.evaluate(run, again | {"eval.episodes": 3}).returns == pytest.approx([2, 2, 2])
    assert msrl_core.resume(run, again | {"steps": 8}, progress=False).summary["steps"] == 8
    assert msrl_core.load(run).env_config["size"] == (1, 2)

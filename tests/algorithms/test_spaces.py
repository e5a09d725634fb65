"""Each family of algorithms learns each form of observation and action, on the cpu engine."""

import numpy as np
import pytest
from mindspore import nn, ops

import msrl_core
from msrl_core import InputError
from msrl_core.environment import DictSpace, Space, TupleSpace
from msrl_core.testing.tasks import Aim, Match, Task

SMALL = {"hidden": [32], "learning_rate": {"start": 3e-3}, "gamma": 0.5}
REPLAY = SMALL | {"learning_starts": 200, "batch_size": 32, "buffer_size": 2000}
SMOOTH = {"temperature": 0.05, "batch_size": 64, "share_encoder": True, "sde": True, "sde_every": 3}
CONFIGS = {
    "q-learning": {"algorithm": {"epsilon": 0.5, "gamma": 0.5}, "steps": 5000},
    "dqn": {"algorithm": REPLAY, "steps": 3000},
    "ppo": {"algorithm": SMALL | {"rollout": 16, "epochs": 4}, "steps": 8000},
    "sac": {"algorithm": REPLAY | {"temperature": 0.05}, "steps": 2500},
    **{name: {"algorithm": REPLAY | SMOOTH, "steps": 2500} for name in ("tqc", "crossq")},
}


def score(tmp_path, name, task, **settings):
    overrides = {"algorithm": {"type": name, **settings}, "env": task, "eval.every": 0}
    run = msrl_core.train(CONFIGS[name], overrides, out=tmp_path, progress=False)
    assert run.summary["engine"] == ("none" if name == "q-learning" else "cpu")
    return msrl_core.evaluate(run, {"env": task}, episodes=20).mean_return


class Nested(Task):
    """Neither part alone tells the cue."""

    observation_space = DictSpace({"odd": Space((), np.int32, 3, 5), "rest": TupleSpace([Space(2, np.int32, 0, 2)])})

    def show(self, cue):
        return {"odd": 3 + cue % 2, "rest": (np.array([cue // 2, 1]),)}


class Pictured(Task):
    observation_space = DictSpace(
        {"image": Space((8, 9, 3), np.uint8, 0, 255, discrete=False), "time": Space(1, np.float32)}
    )

    def show(self, cue):
        image = np.zeros((8, 9, 3), np.uint8)
        image[2 * cue : 2 * cue + 2, :, cue] = 255
        return {"image": image, "time": [self.time / 4]}


class MultiDiscrete(Task):
    action_space, mask_space = Space(2, np.int32, [-1, 4], [2, 6]), Space(5, np.bool_)

    def action_mask(self):
        return np.arange(5) != (self.cue + 1) % 3

    def reward(self, action):
        assert self.action_mask()[action[0] + 1]
        return np.mean(action == [self.cue - 1, 4 + self.cue % 2])


class MultiBinary(Task):
    action_space = Space((1, 3), np.int32, 0, 2)

    def reward(self, action):
        return np.mean(action[0] == (np.arange(3) == self.cue))


@pytest.mark.parametrize(
    ("name", "observations", "actions"),
    [
        ("dqn", Nested, MultiDiscrete),
        ("ppo", Pictured, MultiBinary),
        pytest.param("dqn", Pictured, MultiBinary, marks=pytest.mark.slow),
        *(pytest.param(name, Pictured, Aim, marks=pytest.mark.slow) for name in ("sac", "tqc", "crossq")),
    ],
)
def test_learns(tmp_path, name, observations, actions):
    task = type("Both", (observations, actions), {})
    assert score(tmp_path, name, task) > 3.9


def test_a_table_learns_and_predict_finds_a_mask_for_each_feature_in_the_observation(tmp_path):
    assert score(tmp_path, "q-learning", type("Both", (Nested, MultiDiscrete), {})) > 3.9
    observation = {"odd": 3, "rest": ([0, 1],), "action_mask": ([0, 0, 1], [0, 1])}
    assert msrl_core.load(tmp_path).predict(observation).tolist() == [1, 5]


class Features(nn.Cell):
    def __init__(self, space, width):
        super().__init__()
        self.layer = nn.Dense(2 + sum(space["rest"][0].sizes), width)

    def construct(self, observation):
        return ops.tanh(self.layer(ops.concat((observation["odd"], observation["rest"][0]), 1)))


@pytest.mark.parametrize(("name", "actions"), [("dqn", Match), ("ppo", MultiDiscrete), ("sac", Aim)])
def test_a_users_cell_is_the_network(tmp_path, name, actions):
    task = type("Both", (Nested, actions), {})
    assert score(tmp_path, name, task, network={"type": Features, "width": 16}) > 3.9


class Recall(Match):
    """The cue is shown at the first step, and asked for at the last. One wrong answer is illegal."""

    observation_space, mask_space = Space((), np.int32, 0, 4), Space(3, np.bool_)

    def show(self, cue):
        self.first = cue if self.time == 0 else self.first
        return cue if self.time == 0 else 3

    def action_mask(self):
        return np.arange(3) != (self.first + 1) % 3 if self.time == 1 else np.ones(3, bool)

    def reward(self, action):
        assert self.action_mask()[action - 5]
        return float(self.time == 3 and action == self.first + 5)


@pytest.mark.slow
def test_a_task_that_needs_memory_is_solved_with_the_gru_and_not_without(tmp_path):
    assert score(tmp_path / "with", "ppo", Recall, memory=16, sequence=8, gamma=0.9, entropy_weight=0.02) == 1
    assert score(tmp_path / "without", "ppo", Recall, gamma=0.9) < 0.7
    agent, legal = msrl_core.load(tmp_path / "with"), np.ones((3, 3))
    _, memory = agent.predict([0, 1, 2], legal)
    for _ in range(3):
        actions, memory = agent.predict([3, 3, 3], legal, memory)
    assert actions.tolist() == [5, 6, 7]


@pytest.mark.parametrize("name", ["ddpg", "td3", "sac"])
def test_infinite_action_bounds_are_refused_before_training(tmp_path, name):
    task = type("Unbounded", (Aim,), {"action_space": Space(1, np.float32, 0, np.inf)})
    with pytest.raises(InputError, match="not finite"):
        msrl_core.train({"algorithm": name, "env": task}, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_batch_whose_activations_cannot_fit_is_refused_with_its_size(tmp_path):
    settings = {"type": "dqn", "hidden": [200_000], "batch_size": 5_000_000, "learning_starts": 0}
    with pytest.raises(InputError, match="GiB"):
        msrl_core.train({"algorithm": settings, "env": Match, "eval.every": 0}, out=tmp_path, progress=False)

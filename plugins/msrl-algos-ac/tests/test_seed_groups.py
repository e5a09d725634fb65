"""Common random numbers, on tasks as users write them."""

import gymnasium as gym
import numpy as np
import pytest

import msrl_core
from msrl_algos_ac.on_policy.seed_groups import subtract_group_means
from msrl_core.environment import MultiEnvironmentWrapper
from msrl_core.testing import tasks
from msrl_core.testing.algorithm import StopAt


class Market(gym.Env):
    """Action 1 earns a cent more, while prices move the reward by a hundred. It draws for each item it buys."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.prices, self.time = self.np_random.normal(0, 100, self.length()), 0
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        self.np_random.random(action)
        self.time += 1
        reward = self.prices[self.time - 1] + 0.01 * action
        return np.zeros(1, np.float32), reward, self.time == len(self.prices), False, {}

    def length(self):
        return 5

    def save_state(self):
        return {"prices": self.prices, "time": self.time}

    def restore_state(self, state):
        self.prices, self.time = state["prices"], int(state["time"])


class Unseeded(Market):
    def reset(self, *, seed=None, options=None):
        self.np_random = np.random.default_rng()
        return super().reset()


class Calendar(Market):
    """It goes through its days in order, and a seed starts it over."""

    def reset(self, *, seed=None, options=None):
        self.day = 0 if seed is not None else self.day + 1
        return super().reset(seed=seed)

    def step(self, action):
        return *super().step(action)[:4], {"day": self.day}


class OwnGenerator(Market):
    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.RandomState(seed)
        self.prices, self.time = self.rng.normal(0, 100, 5) + np.random.normal(0, 100, 5), 0  # noqa: NPY002
        return np.zeros(1, np.float32), {}


class Irregular(Market):
    """Its episodes have one length only at first."""

    played = 0

    def length(self):
        self.played += 1
        return 5 if self.played < 20 else int(self.np_random.integers(3, 9))


class Skill(Market):
    """The action picks one of two prices, so copies share little luck."""

    def step(self, action):
        seen, reward, *rest = super().step(action)
        return seen, reward * (2 * action - 1), *rest


def train(out, env, *callbacks, **settings):
    algorithm = {"type": "ppo", "hidden": [16], "learning_rate": 1e-2, "rollout": 16, **settings}
    config = {"algorithm": algorithm, "env": env, "steps": 2560, "eval": {"every": 0}}
    return msrl_core.train(config, out=out, callbacks=callbacks, progress=False)


def distinct_returns(run):
    """Among the last 8 episodes, to the nearest unit."""
    return len(set(np.round(run.episodes["return"][-8:])))


def test_each_copy_is_compared_with_the_others_of_its_group():
    advantage = np.array([[10.0, 11, 15, 0, 0, 3]], np.float32)
    assert subtract_group_means(advantage, 3) == (7 + 3) / 2
    assert advantage.tolist() == [[10 - 13, 11 - 12.5, 15 - 10.5, -1.5, -1.5, 3]]


@pytest.mark.parametrize("processes", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_batch_seeds_its_copies_in_groups(processes):
    env = MultiEnvironmentWrapper([tasks.Match({}, copy) for copy in range(6)], processes)
    for size, expected in ((2, [0, 0, 2, 2, 4, 4]), (1, [0, 1, 2, 3, 4, 5])):
        env.seed_groups(7, size)
        cues = np.stack([env.reset() for _ in range(12)], 1).tolist()
        assert [cues.index(row) for row in cues] == expected
    env.close()


def test_a_cent_is_found_among_prices_of_a_hundred_and_a_resume_is_exact(tmp_path):
    run = train(tmp_path / "straight", Market)
    assert msrl_core.load(run).probabilities([0.0])[1] > 0.95
    assert distinct_returns(run) == 2 and run.summary["episodes"] == 2560 // 5
    resumed = msrl_core.resume(train(tmp_path / "stopped", Market, StopAt(1000)), {"env": Market}, progress=False)
    np.testing.assert_equal(*(each.checkpoints.find("last").read("policy") for each in (resumed, run)))


@pytest.mark.parametrize("env", [Unseeded, Irregular])
def test_copies_play_their_own_episodes_where_groups_cannot_work(tmp_path, env):
    assert distinct_returns(train(tmp_path, env)) >= 7


def test_groups_do_not_start_a_task_over_that_takes_a_seed_as_a_sign_to(tmp_path):
    config = {"algorithm": "ppo", "env": Calendar, "steps": 400, "eval.every": 0, "log_info": ["day"]}
    days = msrl_core.train(config, out=tmp_path, progress=False).episodes["day"]
    assert len(set(days)) == 10  # a seed for each episode would make them all day 0


def test_groups_reach_a_generator_of_the_tasks_own_and_the_global_one(tmp_path):
    assert distinct_returns(train(tmp_path, OwnGenerator)) == 2


def test_groups_are_given_up_where_the_actions_decide_the_return(tmp_path):
    run = train(tmp_path, Skill)
    assert distinct_returns(run) >= 7 and run.metrics["shared_variance"][:, 1].max() < 0.5

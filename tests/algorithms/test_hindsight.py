"""Hindsight replay, on goal environments as a user would write them."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import msrl_core
from msrl_core import InputError
from msrl_core.testing.algorithm import StopAt
from msrl_core.utils.callback import Callback

LENGTH, GAMMA = 6, 0.5


class Counter(gymnasium.Env):
    """Achieves 10 * episode + time, and never the goal of -1. Each step costs `toll` beside its goal's reward."""

    def __init__(self, toll=0.0, falls=False, continuous=False):
        number = spaces.Box(-1e4, 1e4, (1,))
        self.observation_space = spaces.Dict(observation=number, achieved_goal=number, desired_goal=number)
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)
        self.toll, self.falls, self.count = toll, falls, 0

    def compute_reward(self, achieved, desired, info):
        return -(achieved != desired).any(axis=-1).astype(float)

    def show(self):
        now = np.float32([self.count])
        return {"observation": now, "achieved_goal": now, "desired_goal": np.float32([-1])}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 10 * int(self.np_random.integers(100))
        return self.show(), {}

    def step(self, action):
        self.count += 1
        last = self.count % 10 == LENGTH
        return self.show(), -1 - self.toll, last and self.falls, last and not self.falls, {"toll": self.toll}

    def save_state(self):
        return {"count": self.count}

    def restore_state(self, state):
        self.count = state["count"]


class Ending(Counter):
    def compute_terminated(self, achieved, desired, info):
        return bool(np.linalg.norm(achieved - desired) < 0.5)  # as PointMaze's, it gives one answer for a whole batch


class ReadsInfo(Counter):
    def compute_reward(self, achieved, desired, info):
        return -info["toll"] - float(achieved[0] != desired[0])


class Batches(Callback):
    """Draws batches at the end of training."""

    def end(self, params):
        replay, rows = params.trainer.msrl.actors.experiences[0], []
        for _ in range(40):
            replay.sample()
            (now, _, goal), _, reward, discount, (_, _, next_goal), *_ = replay.batch
            np.testing.assert_array_equal(goal, next_goal)
            rows.append(np.stack([now[:, 0], goal[:, 0], reward, discount], 1))
        self.rows = np.concatenate(rows)


def train(out, env, algorithm=(), *callbacks, steps=150):
    small = {"type": "dqn", "hidden": [8], "batch_size": 32, "learning_starts": 40, "hindsight": True}
    config = {"algorithm": small | dict(algorithm), "env": env, "steps": steps, "eval.every": 0}
    return msrl_core.train(config, out=out, callbacks=callbacks, progress=False)


def draw(out, env, **algorithm):
    """Three copies go round a buffer of 20 steps each, and stop 2 steps into an episode."""
    settings = {"gamma": GAMMA, "normalize_rewards": False, "buffer_size": 60, "learning_starts": 1000} | algorithm
    train(out, env | {"number": 3}, settings, batches := Batches())
    return batches.rows


@pytest.mark.parametrize(
    ("env", "n_step", "kwargs"),
    [(Counter, 1, {}), (Ending, 3, {"toll": 0.25}), (Ending, 2, {"falls": True}), (ReadsInfo, 3, {"toll": 0.5})],
)
def test_rewards_and_discounts_follow_the_new_goal(tmp_path, env, n_step, kwargs):
    for now, goal, reward, discount in draw(tmp_path, {"type": env, "kwargs": kwargs}, n_step=n_step):
        total, weight, expected = 0.0, 1.0, {}
        for count in range(int(now) + 1, int(now) + 1 + min(n_step, LENGTH - int(now) % 10)):
            total -= weight * ((count != goal) + kwargs.get("toll", 0))
            ends = (env is Ending and count == goal) or (kwargs.get("falls") and count % 10 == LENGTH)
            weight *= 0 if ends else GAMMA
            expected[count % 10] = total, weight
        allowed = [(total, weight), expected.get(2)]  # the episodes under way have only two steps yet
        assert (reward, discount) in allowed


@pytest.mark.parametrize(
    ("settings", "ahead"),
    [
        ({}, range(1, 7)),
        ({"strategy": "episode"}, range(-4, 7)),
        ({"horizon": 2}, (1, 2)),
        ({"share": 0.5}, range(1, 7)),
    ],
)
def test_new_goals_come_from_the_same_episode(tmp_path, settings, ahead):
    now, goal = draw(tmp_path, {"type": Counter}, hindsight=settings or True)[:, :2].T
    changed = goal != -1
    assert changed.mean() == pytest.approx(settings.get("share", 0.8), abs=0.05)
    assert set((goal - now)[changed]) == set(ahead)
    assert (goal // 10 == now // 10)[changed].all() and set(goal[changed] % 10) == set(range(1, 7))


def test_the_final_strategy_takes_the_last_goal_achieved(tmp_path):
    goal = draw(tmp_path, {"type": Counter}, hindsight={"strategy": "final", "share": 1})[:, 1]
    assert set(goal % 10) == {2, LENGTH}


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_vector_environment_is_relabelled_too(tmp_path, mode):
    def make(num_envs):
        return gymnasium.vector.SyncVectorEnv([Counter] * num_envs, autoreset_mode=gymnasium.vector.AutoresetMode(mode))

    now, goal, reward, _ = (rows := draw(tmp_path, {"type": make}))[rows[:, 0] % 10 < LENGTH].T  # the others only reset
    np.testing.assert_array_equal(reward, (goal == now + 1) - 1)
    assert set((goal - now)[goal != -1]) == set(range(1, 7))


class Reaching(Counter):
    """Reaches its goal at time 3."""

    def show(self):
        return super().show() | {"desired_goal": np.float32([self.count // 10 * 10 + 3])}

    def step(self, action):
        seen, _, *rest = super().step(action)
        return seen, self.compute_reward(seen["achieved_goal"], seen["desired_goal"], {}), *rest


def test_a_wrapper_that_scales_rewards_scales_the_new_ones(tmp_path):
    env = {"type": lambda: gymnasium.wrappers.TransformReward(Reaching(), lambda reward: 100 * reward + 7)}
    now, goal, reward, _ = draw(tmp_path, env).T
    np.testing.assert_allclose(reward, np.where(goal == now + 1, 7, -93), rtol=1e-5)


def test_networks_see_new_goals_though_the_real_one_never_varies(tmp_path):
    agent = msrl_core.load(train(tmp_path, {"type": Counter}))
    seen = {"observation": [[500], [500]], "achieved_goal": [[500], [500]], "desired_goal": [[100], [900]]}
    assert np.ptp(agent.q_values(seen), axis=0).min() > 1e-4


@pytest.mark.parametrize(
    ("algorithm", "env"),
    [
        ({"n_step": 2, "prioritized": True, "constraints": {"toll": 1}}, {"type": ReadsInfo, "kwargs": {"toll": 0.5}}),
        pytest.param({"type": "sac"}, {"type": Ending, "kwargs": {"continuous": True}}, marks=pytest.mark.slow),
        pytest.param({"type": "td3"}, {"type": Ending, "kwargs": {"continuous": True}}, marks=pytest.mark.slow),
        *(
            pytest.param(
                {"type": name, "constraints": {"toll": 1}},
                {"type": ReadsInfo, "kwargs": {"toll": 0.5, "continuous": True}},
                marks=pytest.mark.slow,
            )
            for name in ("tqc", "crossq")
        ),
    ],
)
def test_a_resumed_run_equals_a_straight_one(tmp_path, algorithm, env):
    straight, stopped = train(tmp_path / "a", env, algorithm), train(tmp_path / "b", env, algorithm, StopAt(81))
    msrl_core.resume(stopped, {"env.type": env["type"]}, progress=False)
    np.testing.assert_equal(*(run.checkpoints.find("last").read("policy") for run in (straight, stopped)))


@pytest.mark.slow
def test_workers_give_the_same_run(tmp_path):
    runs = [train(tmp_path / str(count), {"type": Ending, "number": 2, "num_proc": count}) for count in (1, 2)]
    np.testing.assert_equal(*(run.checkpoints.find("last").read("policy") for run in runs))


class Unscored(Counter):
    compute_reward = None


@pytest.mark.parametrize(
    ("env", "algorithm", "message"),
    [
        ("CartPole-v1", {}, "Dict observations with achieved_goal"),
        (Unscored, {}, "needs the environment's compute_reward"),
        (Counter, {"memory": 8}, "hindsight cannot be combined with memory"),
        (Counter, {"hindsight": {"shar": 1}}, "no setting algorithm.hindsight.shar.*share"),
        (Counter, {"hindsight": {"share": 4}}, "algorithm.hindsight.share cannot be 4"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, env, algorithm, message):
    with pytest.raises(InputError, match=message):
        train(tmp_path, env, algorithm)

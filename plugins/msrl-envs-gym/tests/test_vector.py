import functools

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

import msrl_core
from msrl_core import InputError
from msrl_core.environment.build import batched, build_environment
from msrl_core.testing import EnvironmentSuite
from msrl_envs_gym import GymEnvironment, GymVectorEnvironment


class Clock(gymnasium.Env):
    """Counts up from 10 times its episode's number. Action 1 ends an episode, and so do three steps."""

    observation_space, action_space = spaces.Box(0, np.inf, (1,)), spaces.Discrete(3)
    episode = 0

    def reset(self, *, seed=None, options=None):
        self.episode, self.time = 1 if seed is not None else self.episode + 1, 0
        return self.observe(), {"action_mask": np.array([1, 1, 0], np.int8)}

    def step(self, action):
        self.time += 1
        info = {"time": self.time, "lives": 3 - self.time // 2, "action_mask": np.array([1, 1, self.time % 2], np.int8)}
        return self.observe(), 5.0 * self.time, action == 1, self.time == 3, info

    def observe(self):
        return np.array([10 * self.episode + self.time], np.float32)


def clocks(mode, num_envs):
    return SyncVectorEnv([Clock] * num_envs, autoreset_mode=mode)


def open_(name, number=2, **settings):
    return batched(
        build_environment({"type": GymEnvironment, "number": number, "params": {"name": name, "seed": 0, **settings}})
    )


def transitions(env, steps):
    """Return what each copy has done, where copy 0 ends every episode at its second step."""
    state, done = env.reset(), [[] for _ in range(env.number)]
    for _ in range(steps):
        mask, step = env.result.mask.copy(), env.step([int(state[0, 0] % 10 == 1), 0])
        for i in range(env.number):
            if step.idle is None or not step.idle[i]:
                after, then = (step.final_state, step.final_mask) if step.done[i] else (step.state, step.mask)
                ends = step.terminated[i], step.truncated[i], step.done[i]
                done[i].append((*state[i], *mask[i], step.reward[i], *after[i], *then[i], *ends, step.info[i]["time"]))
        state = step.state
    return done


@pytest.mark.parametrize("lives", [False, True])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_each_autoreset_mode_gives_the_transitions_of_single_environments(mode, lives):
    expected = transitions(open_(Clock, episodic_life=lives), 8)
    found = transitions(open_(functools.partial(clocks, mode), episodic_life=lives), 12)
    assert [each[:8] for each in found] == expected
    assert [(each[-4], each[-2]) for each in expected[1][:3]] == [(False, False), (lives, False), (False, True)]


@pytest.mark.parametrize("mode", AutoresetMode)
class TestConformance(EnvironmentSuite):
    @pytest.fixture
    def environment(self, mode):
        return GymVectorEnvironment, {
            "name": lambda num_envs: gymnasium.make_vec("CartPole-v1", num_envs, "sync", {"autoreset_mode": mode})
        }


class Ledger(VectorEnv):
    """A NumPy batch that resets in the next step. It hides its state, pays 1 twice, and then truncates."""

    single_observation_space, single_action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, num_envs):
        self.num_envs = num_envs

    def reset(self, *, seed=None, options=None):
        self.time = np.zeros(self.num_envs, int)
        return np.zeros(self.num_envs, int), {}

    def step(self, actions):
        self.time = (self.time + 1) % 3
        return np.zeros(self.num_envs, int), 1.0 * (self.time > 0), self.time < 0, self.time == 2, {"time": self.time}


@pytest.mark.parametrize(
    "algorithm",
    [
        {"type": "q-learning"},
        {"type": "dqn", "learning_starts": 100, "target_every": 20, "learning_rate": 3e-3},
        {"type": "ppo", "rollout": 16, "learning_rate": 3e-3},
    ],
    ids=lambda table: table["type"],
)
def test_idle_steps_are_neither_learned_from_nor_counted(tmp_path, algorithm):
    """Learning from the step that resets, which pays nothing, would give a value of 1.33 and not 2."""
    config = {"algorithm": algorithm | {"gamma": 0.5}, "env": {"type": Ledger, "number": 4}, "steps": 3000}
    run = msrl_core.train(config, {"log_info": ["time"], "eval.every": 3000}, out=tmp_path, progress=False)
    assert msrl_core.load(run).value(0) == pytest.approx(2, abs=0.1)
    assert {*zip(*(run.episodes[key] for key in ("return", "length", "time")), strict=True)} == {(2, 2, 2)}
    assert run.summary["episodes"] == 1000 and run.summary["best"]["score"] == 2


def test_a_factory_that_fixes_its_copies_decides_their_number(tmp_path):
    config = {"algorithm": "q-learning", "env": lambda: Ledger(5), "steps": 100}
    assert msrl_core.train(config, out=tmp_path, progress=False).config["env"]["number"] == 5


def test_gymnasiums_own_vector_version_is_found_by_its_id():
    env = GymVectorEnvironment({"name": "gym-vector:CartPole-v1", "max_episode_steps": 3}, 4)
    env.reset()
    assert type(env.env).__name__ == "CartPoleVectorEnv" and env.config["episode_limit"] == 3
    assert [env.step([0, 1, 0, 1]).idle.all() for _ in range(5)] == [False, False, False, True, False]


def undeclared_same_step(num_envs):
    env = clocks(AutoresetMode.SAME_STEP, num_envs)
    env.metadata = {}
    return env


class IgnoringTheMask(Ledger):
    metadata = {"autoreset_mode": AutoresetMode.DISABLED}

    def step(self, actions):
        return np.ones(2, int), np.zeros(2), np.array([True, False]), np.zeros(2, bool), {}


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        (IgnoringTheMask, {}, "must reset only the copies"),
        (undeclared_same_step, {}, r'metadata\["autoreset_mode"\]'),
        (Ledger(2), {}, "given as an instance"),
        (Ledger, {"max_episode_steps": 5}, "Set their time limit in it"),
        (Ledger, {"episodic_life": True}, r'no info\["lives"\]'),
        (Ledger, {"wrappers": ["gymnasium.wrappers:ClipReward"]}, "gymnasium.wrappers.vector"),
        (Ledger, {"wrappers": ["gymnasium.wrappers.vector:NormalizeReward"]}, "Remove Normalize"),
        (lambda: SyncVectorEnv([lambda: gymnasium.wrappers.NormalizeObservation(Clock())] * 2), {}, "Remove Normalize"),
    ],
)
def test_what_would_go_wrong_is_named(name, settings, message):
    with pytest.raises(InputError, match=message):
        env = open_(name, **settings)
        env.reset()
        for _ in range(5):
            env.step([0, 0])


def test_envpool_repeats_from_a_seed():
    pytest.importorskip("envpool")
    from msrl_envs_gym.vector.environment import EnvPoolEnvironment

    env = EnvPoolEnvironment({"name": "envpool:cartpole-v1", "seed": 1}, 2)
    first, second = env.reset(), env.reset()
    env.seed(1)
    assert np.array_equal(env.reset(), first) and not np.array_equal(first, second)
    assert env.config["episode_limit"] == 500


def test_ales_vector_environment_gives_true_scores_and_ends_lives():
    pytest.importorskip("ale_py")
    env = GymVectorEnvironment({"name": "gym-vector:ALE/SpaceInvaders-v5", "seed": 0, "episodic_life": True}, 1)
    env.reset()
    steps = [env.step([1])]
    while not steps[-1].done[0]:
        steps.append(env.step([1]))
    assert max(step.reward[0] for step in steps) >= 5 and sum(step.terminated[0] for step in steps) == 3
    assert env.observation_space.stacked and env.config["episode_limit"] == 27_000
    limited = GymVectorEnvironment({"name": "gym-vector:ALE/Pong-v5", "max_episode_steps": 20}, 1)
    limited.reset()
    assert limited.config["episode_limit"] == 20 and any(limited.step([0]).truncated[0] for _ in range(20))

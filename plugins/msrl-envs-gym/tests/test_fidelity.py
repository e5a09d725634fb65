"""What an environment declares or returns reaches the agent unchanged, or stops the run."""

import copy
import functools
import random

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.envs.registration import EnvSpec, WrapperSpec

import msrl_core
from msrl_core import InputError
from msrl_core.core import Session
from msrl_core.discovery import installed_registry
from msrl_core.environment import MultiEnvironmentWrapper, Spaces
from msrl_envs_gym import GymEnvironment
from msrl_envs_gym.text import TextSpace
from msrl_runs.config.environment import EnvironmentChoice
from msrl_runs.environments import open_environment


class Gauge(gymnasium.Env):
    """Reads near 500 or 700 for 5 steps, and pays 100 for saying which. It reuses its array."""

    observation_space, action_space = spaces.Box(0, 1000, (2,), np.float64), spaces.Discrete(2)

    def __init__(self):
        self.reading = np.zeros(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.read(), {}

    def read(self):
        self.reading[:] = self.np_random.normal(500 + 200 * self.np_random.integers(2), 1, 2)
        return self.reading

    def step(self, action):
        self.time += 1
        reward = 100.0 * (action == (self.reading[0] > 600))
        return self.read(), reward, False, self.time == 5, {}

    def save_state(self):
        return {"time": self.time, "reading": self.reading}

    def restore_state(self, state):
        self.time, self.reading[:] = state["time"], state["reading"]


class Scripted(gymnasium.Env):
    action_space = spaces.Discrete(2)

    def __init__(self, space, observe, pay=lambda _: 0.0, info=None):
        self.observation_space, self.observe, self.pay, self.info, self.time = space, observe, pay, info or {}, 0

    def reset(self, *, seed=None, options=None):
        return self.observe(0), {}

    def step(self, action):
        self.time += 1
        return self.observe(self.time), self.pay(self.time), False, False, self.info


def batch(name, **settings):
    env = MultiEnvironmentWrapper([GymEnvironment({"name": name, "seed": 0, **settings})])
    env.reset()
    return env


def play(env, steps):
    return [tuple(env.step([time % 2])) for time in range(steps)]


def clipped(env):
    env = wrappers.NormalizeObservation(env)
    env = wrappers.TransformObservation(env, lambda seen: np.clip(seen, -10, 10), spaces.Box(-10, 10, (2,)))
    return wrappers.TransformReward(wrappers.NormalizeReward(env), lambda reward: np.clip(reward, -10, 10))


def normalized_gauge():
    return clipped(Gauge())


@pytest.fixture
def register(monkeypatch):
    def register(entry_point, limit, *added):
        spec = EnvSpec("Mine-v0", entry_point, max_episode_steps=limit, additional_wrappers=added)
        monkeypatch.setitem(gymnasium.registry, spec.id, spec)

    return register


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Mine-v0", {}),
        ("Mine-v0", {"max_episode_steps": 40}),
        ("gym:MountainCar-v0", {"kwargs": {"max_episode_steps": 230}}),
        ("gym:MountainCar-v0", {"kwargs": {"max_episode_steps": -1}}),
        ("MountainCar-v0", {"kwargs": {"max_episode_steps": 210, "goal_velocity": 0.1}}),
        ("FrozenLake-v1", {"kwargs": {"map_name": "8x8"}, "max_episode_steps": 9}),
    ],
)
def test_an_id_with_its_settings_plays_as_gymnasium_makes_it(name, settings, register):
    skip = WrapperSpec("MaxAndSkipObservation", "gymnasium.wrappers:MaxAndSkipObservation", {"skip": 4})
    register("gymnasium.envs.classic_control:MountainCarEnv", 100, skip)
    env = open_environment(EnvironmentChoice.resolve({"type": name, **settings}, installed_registry()), 3, 1)
    arguments = {"max_episode_steps": settings.get("max_episode_steps")} | settings.get("kwargs", {})
    original = gymnasium.make(name.removeprefix("gym:"), **arguments)
    np.testing.assert_array_equal(env.reset()[0], original.reset(seed=3)[0])
    for _ in range(240):
        step, (state, reward, terminated, truncated, _) = env.step([1]), original.step(1)
        assert (step.reward[0], step.terminated[0], step.done[0]) == (reward, terminated, terminated or truncated)
        np.testing.assert_array_equal(step.state[0], original.reset()[0] if step.done[0] else state)


@pytest.mark.parametrize("limit", [5, 230])
def test_the_limit_replaces_that_of_a_factory(limit):
    env = batch(lambda: gymnasium.make("MountainCar-v0"), max_episode_steps=limit)
    assert [done.item() for *_, done in play(env, limit)].index(True) + 1 == limit == env.config["episode_limit"]


def test_a_state_saved_with_the_limit_outside_an_ids_wrappers_is_restored(register):
    register(Gauge, 4, WrapperSpec("FlattenObservation", "gymnasium.wrappers:FlattenObservation", {}))
    outside, inside = batch(lambda: wrappers.FlattenObservation(Gauge()), max_episode_steps=4), batch("Mine-v0")
    play(outside, 2)
    inside.restore_state(outside.save_state())
    np.testing.assert_equal(play(inside, 6), play(outside, 6))


@pytest.mark.parametrize(
    "wrapper",
    [
        {"type": wrappers.DelayObservation, "delay": 2},
        {"type": wrappers.FrameStackObservation, "stack_size": 3},
        {"type": wrappers.MaxAndSkipObservation, "skip": 2},
        {"type": wrappers.StickyAction, "repeat_action_probability": 0.9},
        wrappers.Autoreset,
        wrappers.NormalizeObservation,
        wrappers.NormalizeReward,
        wrappers.RecordEpisodeStatistics,
        wrappers.TimeAwareObservation,
    ],
)
def test_a_stateful_wrapper_goes_on_exactly_once_restored(wrapper):
    env, other = (batch(Gauge, wrappers=[wrapper], max_episode_steps=9, seed=seed) for seed in (0, 1))
    play(env, 7)
    other.restore_state(copy.deepcopy(env.save_state()))
    np.testing.assert_equal(play(other, 9), play(env, 9))


def test_a_delay_keeps_copies_of_a_reused_array():
    delayed, plain = batch(Gauge, wrappers=[{"type": wrappers.DelayObservation, "delay": 1}]), batch(Gauge)
    np.testing.assert_equal(play(delayed, 3)[2][0], play(plain, 3)[1][0])


@pytest.mark.parametrize("after", [[], [{"type": wrappers.FrameStackObservation, "stack_size": 2}, gymnasium.Wrapper]])
def test_normalisers_and_their_clips_leave_raw_values_to_the_agent(after):
    assert batch(normalized_gauge, wrappers=after).config["normalizes"] == ["observations", "rewards"]
    env = batch(normalized_gauge, wrappers=after, normalize_in_agent=True)
    np.testing.assert_equal(play(env, 7), play(batch(Gauge, wrappers=after), 7))
    assert env.observation_space.contains(env.result.state[0])


@pytest.mark.parametrize(
    "chain",
    [
        [wrappers.NormalizeObservation, lambda env: wrappers.TransformObservation(env, np.tanh, None)],
        [wrappers.NormalizeReward, lambda env: wrappers.TransformReward(env, np.tanh)],
    ],
)
def test_a_wrapper_that_needs_normalised_values_is_refused(chain):
    with pytest.raises(InputError, match=r"Transform\w+ computes with the values of Normalize"):
        batch(Gauge, wrappers=chain, normalize_in_agent=True)


def test_a_normaliser_with_fixed_statistics_stays():
    def frozen():
        env = wrappers.NormalizeObservation(Gauge())
        env.update_running_mean, env.obs_rms.mean[:] = False, 600
        return env

    assert abs(batch(frozen, normalize_in_agent=True).result.state).max() < 110


def test_a_run_with_normalisers_is_the_run_of_an_agent_that_normalises(tmp_path):
    def train(name, env, normalize):
        algorithm = {"type": "ppo", "hidden": [8], "rollout": 32, "batch_size": 32}
        algorithm |= {"normalize_observations": normalize, "normalize_rewards": normalize}
        config = {"algorithm": algorithm, "env": {"type": env, "number": 2}, "steps": 128, "eval": {"every": 0}}
        run = msrl_core.train(config, out=tmp_path / name, progress=False)
        run = msrl_core.resume(run, {"steps": 192, "env.type": env}, progress=False)
        scores = msrl_core.evaluate(run, {"env.type": env}).returns
        return run.episodes["return"], scores, msrl_core.load(run).probabilities([[500, 500], [700, 700]])

    np.testing.assert_equal(train("wrapped", normalized_gauge, False), train("plain", Gauge, True))


def test_text_reaches_the_agent_and_is_encoded_alike_from_the_saved_spaces():
    orders = ["put the key by the ball", "put the ball by the key"]
    env = batch(lambda: Scripted(spaces.Dict(order=spaces.Text(30)), lambda time: {"order": orders[time]}))
    seen = np.concatenate([env.result.state["order"].copy(), env.step([0]).state["order"]])
    saved = Spaces.from_json(env.spaces.to_json()).observation
    assert isinstance(saved["order"], TextSpace) and (seen[0] != seen[1]).any()
    np.testing.assert_array_equal(saved.leaves({"order": orders})[0], seen)


WIDE = spaces.Box(-np.inf, np.inf, (2,), np.float64)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((spaces.Discrete(4), lambda time: time / 2), "holds 0.5"),
        ((spaces.Box(0, 255, (1,), np.uint8), lambda time: np.array([255 + time])), "holds 256"),
        ((spaces.Box(0, 9, (1,), np.int64), lambda time: np.array([time << 32])), "holds 4294967296"),
        ((WIDE, lambda time: np.array([time, 1e9 + time % 2])), r"observation\[1\] varies by only 1 around"),
        ((WIDE, lambda time: np.full(2, time * 1e-60)), "lost in the float32"),
        ((spaces.Discrete(1), lambda _: 0, lambda time: 1e10 + time % 2), "reward varies by only 1 "),
        ((spaces.Discrete(1), lambda _: 0, lambda _: 0, {"action_mask": [0, 1]}), "not from `reset`"),
    ],
)
def test_what_would_be_rounded_or_ignored_stops_the_run(arguments, message):
    with pytest.raises(InputError, match=message):
        play(batch(lambda: Scripted(*arguments)), 200)


def test_a_box_may_be_exceeded_and_a_feature_may_be_nearly_constant():
    env = batch(lambda: Scripted(spaces.Box(0, 1, (2,), np.float64), lambda time: np.array([time, 1 - 1e-12 * time])))
    assert play(env, 300)[-1][0].tolist() == [[300, 1]]


def test_a_mask_meant_to_be_added_to_logits_is_refused():
    def create():
        env = Gauge()
        env.action_masks = lambda: np.array([0, -np.inf])
        return env

    with pytest.raises(InputError, match="Give 1 for a legal action"):
        batch(create)


def test_a_check_that_refuses_the_actions_lists_no_algorithms():
    def create():
        env = Gauge()
        env.action_space = spaces.Sequence(spaces.Discrete(2))
        return env

    report = repr(msrl_core.check(create))
    assert "not supported" in report and "None" not in report


def import_and_draw(_):
    from random import random

    return random()


@pytest.mark.parametrize(
    "pay",
    [
        lambda _: np.random.rand(),  # noqa: NPY002
        lambda _: random.gauss(0, 1),
        lambda _: import_and_draw(0),
        lambda _: [np.random.rand() for _ in range(2)][1],  # noqa: NPY002
        np.random.normal,
        functools.partial(random.uniform, 0),
        pytest.importorskip("scipy.stats").norm(0, 1).rvs,
    ],
)
def test_the_seed_reaches_the_global_generators_however_they_are_reached(pay):
    def first_reward(seed):
        table = {"type": lambda: Scripted(spaces.Discrete(1), lambda _: 0, pay)}
        env = open_environment(EnvironmentChoice.resolve(table, installed_registry()), seed, 1)
        env.reset()
        return env.step([0]).reward

    assert first_reward(1) == first_reward(1) != first_reward(2)


class Loaded(Gauge):
    def __init__(self):
        super().__init__()
        self.offset = import_and_draw(0)


class Reloaded(Loaded):
    def reset(self, **options):
        self.__init__()
        return super().reset(**options)


def test_a_constructor_that_draws_counts_where_it_is_called_again():
    assert GymEnvironment({"name": Reloaded}).uses_global_random


@pytest.mark.parametrize("name", ["CartPole-v1", Gauge, Loaded])
def test_an_environment_that_keeps_to_its_own_generator_is_spared_the_swap(name):
    assert not GymEnvironment({"name": name}).uses_global_random


def test_a_session_may_not_evaluate_on_statistics_of_its_own():
    entry, section = installed_registry().find("algorithm", "ppo"), {"type": normalized_gauge}
    sections = entry.load()(entry.load_config()()).expand(batch(Gauge).spaces, 1)
    with pytest.raises(InputError, match="statistics of its own"):
        Session(sections | {"collect_environment": section, "eval_environment": section})

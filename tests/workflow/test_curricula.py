"""A schedule or a callback sets an attribute of the environment. Each task here pays that attribute as its reward."""

import attrs
import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

import msrl_core
from msrl_core import InputError, setting
from msrl_core.environment import Environment, Space, Wrapper
from msrl_core.environment.build import build_environment
from msrl_core.utils.callback import Callback
from msrl_envs_compiled import CompiledEnvironment, Dynamics

RAMP = {"start": 0, "end": 10, "fraction": 0.5}


class Wage(gymnasium.Env):
    """The one step of an episode pays what `Pay` was at its reset. It cannot save itself."""

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)

    def __init__(self, Pay=-1.0):
        self.Pay = Pay

    @property
    def tax(self):
        return 0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.owed = self.Pay
        return 0, {}

    def step(self, action):
        return 0, self.owed, True, False, {}


class SavedWage(Wage):
    def save_state(self):
        return {"owed": self.owed}

    def restore_state(self, state):
        self.owed = state["owed"]


@attrs.frozen(kw_only=True)
class WageConfig:
    Pay: float = setting(-1.0, "Half of the reward.", at_most=10)
    seats: int = setting(1, "The length of an array.")


def reset(state, settings, rng):
    state.owed = settings.doubled
    return 0


def step(state, action, settings, rng):
    return 0, state.owed, True


class CompiledWage(CompiledEnvironment):
    Config, variables, dynamics = WageConfig, {"owed": float}, Dynamics(reset, step)
    observation_space, action_space = Space((), np.int32, 0, 1), Space((), np.int32, 0, 2)

    def prepare(self, settings):
        return {"doubled": 2 * settings.Pay, "chairs": np.zeros(settings.seats)}


class Promote(Callback):
    def __init__(self, stop_at=None):
        self.level, self._stop_at = 0, stop_at

    def begin(self, params):
        params.progress.pause_every(10)
        params.set_env_attr("Pay", self.level)

    def iteration_end(self, params):
        if params.total_steps % 100 == 0:
            self.level += 1
            params.set_env_attr("Pay", self.level)
        if params.total_steps == self._stop_at:
            params.stop()


class StopAt(Callback):
    def begin(self, params):
        params.progress.pause_every(101)

    def iteration_end(self, params):
        if params.total_steps == 101:
            params.stop()


@pytest.fixture
def train(tmp_path):
    def train(env, curriculum, overrides=(), callbacks=(), out="run"):
        config = {"algorithm": "q-learning", "env": {"type": env, "curriculum": curriculum}, "steps": 400}
        config |= {"eval": {"every": 200, "episodes": 1}}
        return msrl_core.train(config, overrides, out=tmp_path / out, callbacks=callbacks, progress=False)

    return train


def paid(run, *steps):
    episodes = run.episodes
    return [episodes["return"][episodes["step"] == step].tolist() for step in steps]


def test_training_follows_the_schedule_from_its_first_episode_and_evaluation_has_its_end(train):
    run = train(Wage, {"Pay": RAMP})
    # It moves every 2 steps, by 0.1. The episode that ends at step 102 was reset at 101.
    assert paid(run, 1, 102, 400) == [[0], [5], [10]]
    assert run.metrics["eval/mean_return"][:, 1].tolist() == [10, 10] and run.metrics["curriculum/Pay"][-1, 1] == 10
    scores = [msrl_core.evaluate(run, {"env": Wage} | each).mean_return for each in ({}, {"env.kwargs.Pay": 3})]
    assert scores == [10, 3]


@pytest.mark.parametrize("held_out", [{"eval.env.curriculum.Pay": 4}, {"eval.env.kwargs.Pay": 4}])
def test_eval_env_gives_evaluation_another_value(train, held_out):
    run = train(Wage, {"Pay": RAMP | {"integer": True}}, held_out)
    assert run.summary["best"]["score"] == 4 and set(run.episodes["return"]) == set(range(11))


def test_a_resumed_schedule_is_exact_and_keeps_its_pace_in_a_longer_run(train):
    straight = train(SavedWage, {"Pay": RAMP}, out="straight")
    run = train(SavedWage, {"Pay": RAMP}, callbacks=[StopAt()])
    msrl_core.resume(run, {"env": SavedWage}, progress=False)
    assert run.episodes["return"].tolist() == straight.episodes["return"].tolist()
    msrl_core.resume(run, {"env": SavedWage, "steps": 4000}, progress=False)
    assert set(run.episodes["return"][400:]) == {10}


@pytest.mark.parametrize("task", [Wage, SavedWage])
def test_what_a_callback_has_set_survives_a_resume_and_its_own_begin(train, task):
    run = train(task, None, callbacks=[Promote(stop_at=250)])
    msrl_core.resume(run, {"env": task}, callbacks=[Promote()], progress=False)
    assert paid(run, 2, 150, 251, 260, 350) == [[0], [1], [2], [2], [3]]
    assert run.summary["best"]["score"] == -1  # evaluation has the task as it is configured


def synchronous(num_envs):
    return SyncVectorEnv([Wage] * num_envs, autoreset_mode=AutoresetMode.SAME_STEP)


def asynchronous(num_envs):
    return AsyncVectorEnv([Wage] * num_envs, autoreset_mode=AutoresetMode.SAME_STEP)


@pytest.mark.parametrize(
    ("env", "overrides", "factor"),
    [
        (Wage, {"env.num_proc": 2, "eval.every": 0}, 1),
        (Wage, {"env.wrappers": ["gymnasium.wrappers:RecordEpisodeStatistics"]}, 1),
        (synchronous, {}, 1),
        (asynchronous, {"eval.every": 0}, 1),
        (CompiledWage, {}, 2),
    ],
)
def test_it_reaches_every_copy_of_each_kind_of_batch(train, env, overrides, factor):
    run = train(env, {"Pay": RAMP}, {"env.number": 2, **overrides})
    assert paid(run, 2, 104, 400) == [[0, 0], [5 * factor] * 2, [10 * factor] * 2]


@pytest.mark.parametrize(
    ("env", "curriculum", "message"),
    [
        (Wage, {"pay": 1}, "Wage has no attribute 'pay'. Did you mean 'Pay'"),
        (synchronous, {"pay": 1}, "Did you mean 'Pay'"),
        (Wage, {"step": 1}, "is a method"),
        (Wage, {"tax": 1}, "Give it a setter"),
        (Wage, {"Pay": {"start": 1}}, "env.curriculum.Pay.end is missing"),
        (CompiledWage, {"owed": 1}, "no setting 'owed' that can change"),
        (CompiledWage, {"Pay": {"start": 0, "end": 11}}, "at most 10"),
        (CompiledWage, {"seats": 2}, "shape of `chairs`"),
        (CompiledWage, {"seats": 1.5}, "integer=true"),
        (Wage, {"Pay": [0, 2]}, "write {start = 0, end = 2}"),
        ("tag", {"number": 3}, "number belongs to the batch"),
        ("CartPole-v1", {"lenght": 1}, "Did you mean 'length'"),
    ],
)
def test_a_mistake_is_refused_before_the_run_is_made(train, tmp_path, env, curriculum, message):
    with pytest.raises(InputError, match=message):
        train(env, curriculum)
    assert not (tmp_path / "run").exists()


def test_a_wrapper_passes_on_what_it_lacks():
    class Task(Environment):
        observation_space = action_space = Space((), np.int32, 0, 2)
        size = 1

        def __init__(self, params):
            pass

    class Noisy(Wrapper):
        noise = 0.0

    env = build_environment({"type": Task, "wrappers": [Noisy], "attributes": {"size": 3, "noise": 0.5}})
    assert (env.noise, env.environment.size, hasattr(env, "size")) == (0.5, 3, False)


def test_it_reaches_a_pettingzoo_task_through_its_wrappers():
    from pettingzoo.classic.rps import rps

    from msrl_envs_gym import PettingZooEnvironment

    env = PettingZooEnvironment({"name": rps.parallel_env})
    env.set_attr("max_cycles", 2)
    env.reset()
    assert [env.step(np.zeros(2, np.int32)).done for _ in range(2)] == [False, True]

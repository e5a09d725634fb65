# ruff: noqa: NPY002
import contextlib
import copy
import random

import numpy as np
import pytest

from msrl_core.environment import BatchedEnvironment, Environment, Space
from msrl_core.environment.build import batched, build_environment


def draw():
    """Normal draws come in pairs, so each generator is left holding a spare one."""
    return [np.random.normal(), np.random.rand(), random.gauss(0, 1), random.random()]


class Weather(Environment):
    observation_space, action_space, restorable = Space(4, np.float32), Space((), np.int32, 0, 2), True

    def __init__(self, params, env_id=0):
        pass

    def reset(self):
        return draw()

    def step(self, action):
        return draw(), 0.0, False


class Climate(BatchedEnvironment):
    observation_space, action_space, restorable = Weather.observation_space, Weather.action_space, True

    def __init__(self, params, number):
        super().__init__(number)

    def restart(self):
        self.result.state[...] = [draw() for _ in range(self.number)]

    advance = restart


def build(cls=Weather, seed=3, **section):
    env = batched(build_environment({"type": cls, "number": 2, "params": {"seed": seed}, **section}))
    env.reset()
    return env


def play(env, between=lambda: None):
    return [(between(), env.step([0, 0]).state.tolist())[1] for _ in range(3)]


@pytest.mark.parametrize("cls", [Weather, Climate])
def test_the_seed_decides_the_global_generators_whatever_else_draws(cls):
    other, states = build(cls, seed=4), play(build(cls))
    assert play(build(cls), lambda: (draw(), other.step([0, 0]))) == states != play(build(cls, seed=4))
    assert len(np.unique(states)) == 24


def test_the_callers_own_draws_are_left_alone():
    def draws(between):
        np.random.seed(1), random.seed(1)
        return [(draw(), between())[0] for _ in range(3)]

    assert draws(lambda: play(build())) == draws(lambda: None)


def test_an_environment_that_seeds_them_draws_what_it_would_alone():
    class Seeding(Weather):
        def reset(self):
            np.random.seed(5), random.seed(5)
            return draw()

    alone = Seeding({})
    alone.reset()
    expected = np.float32([alone.step(0)[0] for _ in range(3)])
    np.testing.assert_array_equal(np.float32(play(build(Seeding)))[:, 1], expected)


@pytest.mark.parametrize("cls", [Weather, Climate])
def test_seeding_and_restoring_reach_the_global_generators(cls):
    env, other = build(cls), build(cls, seed=9)
    other.restore_state(copy.deepcopy(env.save_state()))
    assert play(other) == play(env)
    other.seed(3), other.reset()
    assert play(other) == play(build(cls))


def test_workers_draw_what_one_process_does():
    class Sent(Environment):  # A local class travels by value, so the workers need not import pytest.
        observation_space, action_space = Space(2, np.float32), Weather.action_space

        def __init__(self, params, env_id=0):
            self.offset = np.random.rand()

        def reset(self):
            return [self.offset + np.random.normal(), random.random()]

        def step(self, action):
            return self.reset(), 0.0, False

    with contextlib.closing(build(Sent, num_parallel=2)) as shared:
        assert play(shared) == play(build(Sent))


@pytest.mark.parametrize("create", [np.random.default_rng, np.random.RandomState, random.Random])
def test_by_default_seed_reseeds_the_generators_that_an_environment_holds(create):
    class Holding(Weather):
        def __init__(self, params, env_id=0):
            self.seed = params["seed"] + 1000 * env_id  # which hides the method
            self.parts = {"noise": create(self.seed)}

        def step(self, action):
            return [self.parts["noise"].random()] * 4, 0.0, False

    env = build(Holding)
    env.seed(7)
    assert play(env) == play(build(Holding, seed=7)) != play(build(Holding))

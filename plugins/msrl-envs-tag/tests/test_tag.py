import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msrl_core import InputError
from msrl_core.discovery import installed_registry
from msrl_core.testing import EnvironmentSuite
from msrl_envs_tag import MsEnvironment, Tag, chase, flee

# Each size of small team compiles a kernel of its own, so the tests keep to three predators, or to a large team.
SMALL = {"predator_num": 3, "map_width": 10, "map_length": 10}
STEPS = [(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)]


class TestContract(EnvironmentSuite):
    stochastic = False
    steps = 60

    @pytest.fixture(params=[False, True])
    def environment(self, request):
        return Tag, {**SMALL, "map_width": 3, "max_timestep": 20, "partially_observation": request.param}


class SlowTag:
    def __init__(self, predators, width, length, limit, partial):
        self.start = [(width // 2, length // 2)] * predators + [(0, 0)]
        self.width, self.length, self.limit, self.partial = width, length, limit, partial
        self.cells, self.time = list(self.start), 0

    def step(self, actions):
        rewards = [0.0] * len(actions)
        for agent, action in enumerate(actions):
            x, y = np.add(self.cells[agent], STEPS[action])
            if 0 <= x <= self.width and 0 <= y <= self.length:
                self.cells[agent] = x, y
            else:
                rewards[agent] -= 0.1
        self.time += 1
        caught = self.cells[-1] in self.cells[:-1]
        predator, prey = (10, -5) if caught else (-0.01, 0.01)
        final, done = self.observe(), caught or self.time == self.limit
        if done:
            self.cells, self.time = list(self.start), 0
        return np.add(rewards, [predator] * (len(actions) - 1) + [prey]), caught, done, final

    def observe(self):
        seen, prey = [(x / self.width, y / self.length) for x, y in self.cells], len(self.cells) - 1
        nearest = min(range(prey), key=lambda i: np.abs(np.subtract(self.cells[i], self.cells[prey])).sum())
        if self.partial:
            rows = [[*own, *seen[nearest if i == prey else prey], i == prey] for i, own in enumerate(seen)]
        else:
            rows = [[f for j, cell in enumerate(seen) for f in (*cell, j == prey, j == i)] for i in range(prey + 1)]
        return [[*row, self.time / self.limit] for row in rows]


@settings(derandomize=True, database=None, deadline=None, max_examples=25)
@given(
    st.sampled_from([3, 6, 10]),
    st.integers(1, 7),
    st.integers(1, 7),
    st.integers(1, 9),
    st.booleans(),
    st.integers(1, 4),
)
def test_the_kernel_plays_like_a_slow_loop_on_any_threads(predators, width, length, limit, partial, threads):
    names = ("predator_num", "map_width", "map_length", "max_timestep", "partially_observation")
    rules = (predators, width, length, limit, partial)
    env = Tag({**dict(zip(names, rules, strict=True)), "threads": threads}, 3)
    games, generator = [SlowTag(*rules) for _ in range(3)], np.random.default_rng(0)
    np.testing.assert_allclose(env.reset()[2], games[2].observe(), atol=1e-6)
    for actions in generator.integers(0, 5, (12, 3, predators + 1)):
        step = env.step(actions)
        for copy, game in enumerate(games):
            rewards, caught, done, final = game.step(actions[copy])
            assert (step.terminated[copy], step.truncated[copy]) == (caught, done and not caught)
            assert step.info[copy] == ({"win_rate": caught} if done else {})
            np.testing.assert_allclose(step.reward[copy], rewards, atol=1e-6)
            np.testing.assert_allclose(step.state[copy], game.observe(), atol=1e-6)
            np.testing.assert_allclose((step.final_state if done else step.state)[copy], final, atol=1e-6)
    env.close()


def test_a_game_worked_by_hand():
    env = Tag({"predator_num": 3, "map_width": 2, "map_length": 2, "max_timestep": 10})
    assert env.teams == {"predators": (0, 1, 2), "prey": (3,)}
    assert env.reset()[0, 1].tolist() == [0.5, 0.5, 0, 0, 0.5, 0.5, 0, 1, 0.5, 0.5, 0, 0, 0, 0, 1, 0, 0]
    np.testing.assert_allclose(env.step([[2, 0, 0, 0]]).reward[0], [-0.01, -0.01, -0.01, 0.01])
    assert not env.step([[4, 0, 0, 3]]).done[0], "swapping cells is no catch"
    step = env.step([[3, 2, 0, 2]])  # two catchers count once, and the prey also hits the wall
    np.testing.assert_allclose(step.reward[0], [10, 10, 10, -5.1])
    assert step.terminated[0] and (step.final_state[0, 0, -1], step.state[0, 0, -1]) == (np.float32(0.3), 0)


@pytest.mark.parametrize("action", [-1, 5])
def test_a_bad_action_changes_nothing(action):
    env = Tag(SMALL, 2)
    env.action[...] = [[1, 1, 1, 1], [1, 1, action, 1]]
    with pytest.raises(InputError, match=f"Agent 2 of copy 1 has the action {action}"):
        env.advance()
    assert env.x.tolist() == [[5, 5, 5, 0]] * 2 and not env.clock.any()


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        (None, "no built-in environment"),
        ({"name": "Pong"}, "no built-in environment 'Pong'"),
        ({"name": "Tag", "predators": 3}, "predator_num"),
        ({"name": "Tag", "map_width": 0}, "at least 1"),
        ({"name": "Tag", "map_width": 2.5}, "whole number"),
        ({"name": "Tag", "device": "tpu"}, "cpu, cuda"),
        ({"name": "Tag", "predator_num": 4096, "environment_num": 1 << 24}, "GiB"),
    ],
)
def test_bad_settings_name_the_cause(kwargs, message):
    with pytest.raises(InputError, match=message):
        MsEnvironment(kwargs)


def test_ms_environment_has_the_games_in_its_spaces_and_gives_arrays_to_keep():
    env = MsEnvironment({"name": "Tag"})
    assert (env.config["seed"], env.config["environment_num"], env.config["catch_reward"]) == (42, 2, 10)
    first = env.reset()
    values = env.step(env.action_space.sample())
    for space, value in zip((env.observation_space, env.reward_space, env.done_space), values, strict=True):
        assert space.contains(value) and value.dtype == space.np_dtype
    assert first.shape == (2, 11, 45) and (first[0, 0, -1], values.state[0, 0, -1]) == (0, np.float32(0.01))


def test_the_operator_steps_in_order_inside_a_graph():
    import mindspore as ms

    from msrl_envs_tag import TagOperator

    operator = TagOperator(MsEnvironment({"name": "Tag", **SMALL}))

    @ms.jit
    def three_steps(action):
        start = operator.reset()
        operator(action)
        second, _, _ = operator(action)
        return start, second, *operator(action)

    for _ in range(2):
        *states, reward, done = (value.asnumpy() for value in three_steps(ms.Tensor(np.full((2, 4), 2, np.int32))))
        np.testing.assert_allclose([state[1, 0, 0] for state in states], [0.5, 0.3, 0.2])
        np.testing.assert_allclose(reward[0], [-0.01, -0.01, -0.01, -0.09], atol=1e-7)
        assert done.tolist() == [False, False]
    kept = operator.reset()
    operator(ms.Tensor(np.ones((2, 4), np.int32)))
    assert kept.asnumpy()[0, 0, 0] == 0.5
    with pytest.raises(ValueError, match="not all in"):
        three_steps(ms.Tensor(np.full((2, 4), 5, np.int32)))[2].asnumpy()


CUDA_AGAINST_CPU = """
import numpy as np
from msrl_envs_tag import Tag

for predators, partial in ((3, False), (3, True), (6, False)):
    rules = dict(predator_num=predators, map_width=3, map_length=2, max_timestep=3, partially_observation=partial)
    cpu, cuda = (Tag({**rules, "device": device}, 5) for device in ("cpu", "cuda"))
    for actions in np.random.default_rng(0).integers(0, 5, (5, *cpu.action.shape)):
        one, other = cpu.step(actions), cuda.step(actions)
        for name in ("state", "reward", "terminated", "truncated", "done", "final_state", "info"):
            np.testing.assert_array_equal(getattr(one, name), getattr(other, name), name)
    assert one.final_state.any() and np.array_equal(cpu.render_final(), cuda.render_final())
    cpu.reset()
    cuda.restore_state(cpu.save_state())
    np.testing.assert_array_equal(cpu.step(actions).state, cuda.step(actions).state)
"""


def python(code, **variables):
    return subprocess.run([sys.executable, "-c", code], env=os.environ | variables, capture_output=True, text=True)


def test_cuda_gives_the_cpus_results_in_numbas_simulator():
    done = python(CUDA_AGAINST_CPU, NUMBA_ENABLE_CUDASIM="1")
    assert done.returncode == 0, done.stderr


def test_cuda_without_a_gpu_is_explained():
    done = python("from msrl_envs_tag import Tag; Tag({'device': 'cuda'})", NUMBA_DISABLE_CUDA="1")
    assert "InputError: device is cuda" in done.stderr and "pip install numba-cuda" in done.stderr


def wander(observation, mask, generator):
    return generator.integers(0, 5, observation.shape[:2])


def mean_length(predators, prey, **rules):
    env, generator, ends = Tag({**SMALL, **rules}, 64), np.random.default_rng(0), 0
    for _ in range(200):
        state = env.result.state
        step = env.step(np.hstack([predators(state[:, :3], None, generator), prey(state[:, 3:], None, generator)]))
        assert prey is wander or not np.isclose(step.reward[:, 3], -0.09).any(), "the prey hit a wall"
        ends += step.done.sum()
    return 64 * 200 / ends


@pytest.mark.parametrize("partial", [False, True])
def test_the_scripted_sides_beat_random_ones(partial):
    assert installed_registry().find("policy", "tag-chase").load() is chase
    assert installed_registry().find("policy", "tag-flee").load() is flee
    assert mean_length(chase, wander, partially_observation=partial) < mean_length(wander, wander) / 4
    cramped = {"map_width": 4, "map_length": 4, "partially_observation": partial}
    assert mean_length(wander, flee, **cramped) > 2 * mean_length(wander, wander, **cramped)


def test_pictures_put_y_upward_and_show_how_a_game_ended():
    def centre(picture, colour):
        return np.argwhere((picture[48:] == colour).all(-1)).mean(0)

    env, red, green = Tag({**SMALL, "max_timestep": 1}), (255, 101, 92), (104, 224, 132)
    start = env.render()
    (down, across) = centre(start, green) - centre(start, red)
    assert start.dtype == np.uint8 and down > 100 and across < -100
    env.step([[0, 0, 0, 1]])
    assert np.array_equal(env.render(), start)
    assert centre(env.render_final(), green) - centre(start, green) == pytest.approx([0, 480 / 11], abs=1)

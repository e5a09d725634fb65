import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from msrl_core import InputError, Registry
from msrl_core.testing import EnvironmentSuite
from msrl_envs_classic.cartpole import CartPole
from msrl_envs_classic.grid import CliffWalking, FrozenLake
from msrl_envs_classic.mountain_car import MountainCar
from msrl_envs_classic.plugin import msrl_register

gymnasium = pytest.importorskip("gymnasium")

REGISTRY = Registry()
msrl_register(REGISTRY)
NAMES = [entry.name for entry in REGISTRY]
# The least and greatest states to compare from: all that is reachable, walls and speed limits included.
PHYSICS = {
    "CartPole-v1": ([-2.4, -3, -0.21, -3], [2.4, 3, 0.21, 3]),
    "MountainCar-v0": ([-1.2, -0.07], [0.6, 0.07]),
    "MountainCarContinuous-v0": ([-1.2, -0.07], [0.6, 0.07]),
    "Acrobot-v1": (np.pi * np.array([-1, -1, -4, -9]), np.pi * np.array([1, 1, 4, 9])),
    "Pendulum-v1": ([-20, -8], [20, 8]),
}
GRIDS = [
    ("CliffWalking-v1", {}),
    ("CliffWalking-v1", {"is_slippery": True}),
    ("FrozenLake-v1", {}),
    ("FrozenLake-v1", {"is_slippery": False}),
    ("FrozenLake-v1", {"map_name": "8x8"}),
    ("FrozenLake-v1", {"desc": ["SFHFS", "FFFGF"]}),
    ("FrozenLake8x8-v1", {}),
]


def twin(name, number=1, **settings):
    env = REGISTRY.find("env", name).load()({"name": name, "seed": 0, **settings}, number)
    env.reset()
    return env


def original(name, **settings):
    return gymnasium.make(gymnasium.spec(name), disable_env_checker=True, **settings)


def reached(step):
    return np.array([(step.final_state if done else step.state)[i] for i, done in enumerate(step.done)])


class TestContract(EnvironmentSuite):
    steps = 60

    @pytest.fixture(params=NAMES)
    def environment(self, request):
        slip = {"is_slippery": True} if request.param == "CliffWalking-v1" else {}
        return REGISTRY.find("env", request.param).load(), {"max_episode_steps": 25, **slip}


@pytest.mark.parametrize("name", NAMES)
def test_spaces_and_time_limits_are_gymnasiums(name):
    ours, theirs = twin(name), original(name)
    assert ours.config["episode_limit"] == theirs.spec.max_episode_steps
    for space, expected in (
        (ours.observation_space, theirs.observation_space),
        (ours.action_space, theirs.action_space),
    ):
        assert space.shape == expected.shape
        assert space.is_discrete == hasattr(expected, "n")
        np.testing.assert_equal(space.boundary, (0, expected.n) if space.is_discrete else (expected.low, expected.high))


@pytest.mark.parametrize("name", PHYSICS)
def test_a_step_from_any_state_is_gymnasiums(name):
    random, number = np.random.default_rng(0), 1000
    ours, theirs = twin(name, number), original(name).unwrapped
    ours.physics[:] = starts = random.uniform(*PHYSICS[name], ours.physics.shape)
    overshoot = 1 if ours.action_space.is_discrete else 1.5
    actions = np.array([ours.action_space.sample(random) for _ in range(number)]) * overshoot
    step, expected = ours.step(actions), []
    for start, action in zip(starts, actions, strict=True):
        theirs.reset()
        theirs.state = start.copy()
        expected.append(theirs.step(action)[:3])
    states, rewards, terminated = map(np.array, zip(*expected, strict=True))
    np.testing.assert_allclose(reached(step), states, atol=1e-6, rtol=1e-6)
    np.testing.assert_allclose(step.reward, rewards, rtol=1e-6)
    np.testing.assert_equal(step.terminated, terminated)
    assert terminated.any() == (name != "Pendulum-v1")


@pytest.mark.parametrize("name", [*PHYSICS, "CartPole-v0"])
def test_a_whole_episode_is_gymnasiums(name):
    random, ours, theirs = np.random.default_rng(0), twin(name), original(name)
    theirs.reset()
    theirs.unwrapped.state = ours.physics[0].copy()
    done = False
    while not done:
        action = ours.action_space.sample(random)
        if name.startswith("CartPole"):  # balance, to reach the time limit
            action = np.array(int(ours.physics[0] @ [0.1, 0.3, 3, 1] > 0))
        step = ours.step(action[None])
        state, reward, terminated, truncated, _ = theirs.step(action[()])
        np.testing.assert_allclose(reached(step)[0], state, atol=1e-5)
        assert (step.reward[0], step.terminated[0], step.truncated[0]) == (pytest.approx(reward), terminated, truncated)
        theirs.unwrapped.state = ours.physics[0].copy()  # Chaos would magnify rounding.
        done = terminated or truncated
    assert truncated


@pytest.mark.parametrize("name", PHYSICS)
def test_start_states_are_distributed_as_gymnasiums(name):
    ours, theirs = twin(name, 4000), original(name).unwrapped
    theirs.reset(seed=0)
    expected = np.array([theirs.reset() and theirs.state for _ in range(4000)])
    spread = np.ptp(expected, axis=0)
    gap = np.abs(np.sort(ours.physics, axis=0) - np.sort(expected, axis=0))
    assert np.all(gap <= 0.05 * spread)
    assert np.all(gap[[0, -1]] <= 0.005 * spread)
    varying = ours.physics[:, spread > 0]
    assert np.abs(np.corrcoef(varying.T) - np.eye(varying.shape[1])).max() < 0.06


@pytest.mark.parametrize(("name", "settings"), GRIDS)
def test_grid_steps_follow_gymnasiums_table(name, settings):
    table, draws = original(name, **settings).unwrapped.P, 1000
    ours = twin(name, 4 * draws, **settings, max_episode_steps=10**6)
    for cell, actions in table.items():
        if "".join(ours.config["cells"])[cell] in "GH":  # No step starts where episodes end.
            continue
        ours.physics[:] = cell
        step = ours.step(np.repeat(range(4), draws))
        cells = np.where(step.done, step.final_state, step.state)
        results = list(zip(cells.tolist(), step.reward.tolist(), step.terminated.tolist(), strict=True))
        for action, outcomes in actions.items():
            expected = Counter()
            for chance, *outcome in outcomes:
                expected[tuple(outcome)] += chance * draws
            seen = Counter(results[action * draws : (action + 1) * draws])
            assert dict(seen) == pytest.approx(dict(expected), abs=75)  # five standard deviations


@pytest.mark.parametrize(("name", "settings"), GRIDS)
def test_grids_start_where_gymnasiums_do(name, settings):
    expected = original(name, **settings).unwrapped.initial_state_distrib
    shares = np.bincount(twin(name, 4000, **settings).result.state, minlength=len(expected)) / 4000
    np.testing.assert_allclose(shares, expected, rtol=0.08)


def test_a_grid_describes_itself_for_plots():
    config = CliffWalking().config
    assert (config["grid"], config["cells"][3], config["moves"][0]) == ((4, 12), "SCCCCCCCCCCG", (-1, 0))
    assert FrozenLake({"desc": ["SH", "FF", "FG"]}).config["grid"] == (3, 2)


def test_reaching_the_goal_on_the_last_step_terminates():
    env = twin("FrozenLake-v1", 2, desc=["SG"], is_slippery=False, max_episode_steps=1)
    step = env.step([2, 0])
    assert (step.terminated.tolist(), step.truncated.tolist()) == ([True, False], [False, True])
    assert (step.final_state.tolist(), step.state.tolist()) == ([1, 0], [0, 0])


def test_a_copy_does_not_depend_on_the_others():
    few, many = twin("CartPole-v1", 1), twin("CartPole-v1", 5)
    for _ in range(100):
        np.testing.assert_equal(few.step([1]).state[0], many.step([1, 0, 1, 0, 0]).state[0])


@pytest.mark.parametrize(
    ("cls", "params", "message"),
    [
        (CartPole, {"max_episode_step": 3}, "Did you mean 'max_episode_steps'"),
        (MountainCar, {"max_episode_steps": 0}, "at least 1"),
        (FrozenLake, {"map_name": "5x5"}, "4x4 or 8x8"),
        (FrozenLake, {"map_name": "4x4", "desc": ["SG"]}, "both given"),
        (FrozenLake, {"desc": ["SF", "G"]}, "equal length"),
        (FrozenLake, {"desc": "SFG"}, "must be a list"),
        (FrozenLake, {"desc": ["FG"]}, "at least one S"),
        (FrozenLake, {"desc": ["SXG"]}, "only the letters"),
    ],
)
def test_bad_settings_are_refused(cls, params, message):
    with pytest.raises(InputError, match=message):
        cls(params)


def test_a_new_process_loads_every_kernel_from_the_cache_and_nothing_heavy():
    for name in NAMES:
        twin(name)
    script = """
import sys
import msrl_envs_classic as twins, msrl_envs_classic.plugin
assert "numba" not in sys.modules
for name in twins.__all__:
    stats = getattr(twins, name)()._kernel.stats
    assert stats.cache_hits and not stats.cache_misses, name
assert not {"gymnasium", "mindspore"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120, check=False)
    assert (done.returncode, done.stderr) == (0, "")

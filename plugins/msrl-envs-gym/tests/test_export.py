import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test
from pettingzoo.utils.conversions import parallel_to_aec

from msrl_core import InputError
from msrl_envs_gym import AsGymnasium, AsPettingZoo, GymEnvironment

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # The checkers' advice on style.
TAG = {"type": "tag", "predator_num": 3, "map_width": 10, "map_length": 10}


class Nested(gymnasium.Env):
    observation_space = spaces.Dict(
        cell=spaces.Discrete(3, start=1),
        rest=spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.Box(0, 255, (2, 2), np.uint8)]),
    )
    action_space = spaces.MultiDiscrete([2, 3], start=[5, 0])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return {"cell": self.np_random.integers(1, 4), "rest": ([1, 2], np.full((2, 2), 255))}, {}

    def step(self, action):
        return self.reset()[0], float(10 * action[0] + action[1]), False, False, {}

    def action_masks(self):
        return [0, 1, 1, 0, 1]


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1", "FrozenLake-v1", Nested])
def test_gymnasiums_checker_passes(name):
    check_env(AsGymnasium(name, None if name is Nested else "rgb_array", replace_illegal=True))


@pytest.mark.parametrize("name", [TAG, "smac-sim:2s3z"])
def test_pettingzoos_checkers_pass(name):
    parallel_api_test(AsPettingZoo(name), 200)
    parallel_seed_test(lambda: AsPettingZoo(name, replace_illegal=True), 10)  # It ignores masks.
    api_test(parallel_to_aec(AsPettingZoo(name)), 60)


def test_an_episode_ends_on_its_own_last_observation_and_picture():
    env = AsGymnasium({"type": "CartPole-v1", "max_episode_steps": 5}, "rgb_array")
    first, _ = env.reset(seed=0)
    steps = [env.step(1) for _ in range(5)]
    assert [step[2:4] for step in steps] == [(False, False)] * 4 + [(False, True)]
    assert steps[-1][0][1] - first[1] == pytest.approx(5 * 0.195, abs=0.01)  # Each push adds that much speed.
    last = env.render()
    with pytest.raises(InputError, match="reset"):
        env.step(1)
    assert np.abs(env.reset()[0]).max() <= 0.05 and not np.array_equal(env.render(), last)


def test_an_illegal_action_is_refused_or_replaced():
    strict, lenient = (AsGymnasium(GymEnvironment({"name": Nested}), replace_illegal=flag) for flag in (False, True))
    assert strict.reset()[1]["action_mask"].tolist() == lenient.reset()[1]["action_mask"].tolist() == [0, 1, 1, 0, 1]
    with pytest.raises(InputError, match="not legal"):
        strict.step([6, 1])
    assert [lenient.step(action)[1] for action in ([6, 2], [5, 2], [6, 1])] == [62, 62, 60]


def test_agents_are_named_by_team_and_have_their_own_rewards():
    env = AsPettingZoo(TAG)
    env.reset()
    assert env.agents == ["predators_0", "predators_1", "predators_2", "prey_0"]
    assert env.step(dict.fromkeys(env.agents, 0))[1]["prey_0"] == pytest.approx(0.01)
    with pytest.raises(InputError, match="for each of"):
        env.step({"prey_0": 0})


def test_the_global_state_is_pettingzoos_state():
    env = AsPettingZoo("smac-sim:3m")
    env.reset()
    assert env.state_space.shape == (48,) and env.state_space.contains(env.state()) and env.state()[0] == 1


@pytest.mark.parametrize(
    ("export", "arguments", "message"),
    [
        (AsGymnasium, [TAG], "Use AsPettingZoo"),
        (AsPettingZoo, ["CartPole-v1"], "Use AsGymnasium"),
        (AsGymnasium, [{"type": "CartPole-v1", "number": 2}], "2 copies"),
        (AsGymnasium, ["CartPole-v1", "human"], "rgb_array"),
    ],
)
def test_what_cannot_be_exported_is_explained(export, arguments, message):
    with pytest.raises(InputError, match=message):
        export(*arguments)

"""Rules and random play as policies."""

from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from msrl_core import InputError
from msrl_core.discovery import installed_registry
from msrl_evaluation.evaluator import Evaluator
from msrl_runs.config.environment import EnvironmentChoice
from msrl_runs.environments import open_environment
from msrl_runs.policies import find_policy, policy_agent


class Stall(gymnasium.Env):
    """Three steps that pay the action, of which 3 is forbidden. Action 2 draws a random number."""

    observation_space = spaces.Dict(
        day=spaces.Discrete(3), price=spaces.Box(0, 1, (1,)), action_mask=spaces.MultiBinary(3)
    )
    action_space = spaces.Discrete(3, start=1)

    def observe(self):
        return {"day": self.day % 3, "price": self.price, "action_mask": np.array([1, 1, 0], np.int8)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day, self.price = 0, self.np_random.random(1, np.float32)
        return self.observe(), {}

    def step(self, action):
        assert action in (1, 2)
        self.day += 1
        self.np_random.random(action - 1)
        return self.observe(), action, self.day == 3, False, {}


def play(source, copies=1, episodes=4, paired=True):
    choice = EnvironmentChoice.resolve({"type": Stall}, installed_registry())
    with closing(open_environment(choice, 0, copies)) as env:
        evaluator = Evaluator(policy_agent(find_policy(source), env), env, 7, paired=paired)
        return evaluator(episodes).returns, evaluator.starts


def test_a_rule_sees_what_the_environment_gives():
    seen, env = [], Stall()
    assert play(lambda observation: seen.append(observation) or 1 + observation["day"] % 2)[0] == [4] * 4
    np.testing.assert_equal(seen[0], env.reset(seed=7)[0])
    np.testing.assert_equal(seen[3], env.reset(seed=1007)[0])
    assert type(seen[0]["day"]) is int


@pytest.mark.parametrize("copies", [1, 3])
def test_paired_episodes_start_alike_whatever_the_policy_draws(copies):
    assert play(lambda _: 1, copies)[1] == play(lambda _: 2, copies)[1] != play(lambda _: 1, copies, 3)[1]


def test_random_play_is_legal_uniform_and_repeats():
    returns = play("random", 8, 200)[0]
    assert returns == play("random", 8, 200)[0] and np.mean(returns) == pytest.approx(4.5, abs=0.2)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (3, "returned 3. The action mask forbids"),
        (0, "one action of"),
        (1.5, "one action of"),
        ([1, 2], "one action"),
        (None, "finite"),
    ],
)
def test_a_rules_bad_action_is_named(action, message):
    with pytest.raises(InputError, match=message):
        play(lambda _: action)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("runs/absent", "no folder"),
        ("math:absent", "Cannot import"),
        ("math:pi", "not a policy"),
        ("math:pow", "not a policy"),
    ],
)
def test_what_is_no_policy_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        find_policy(source)

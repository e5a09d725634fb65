"""State-dependent exploration."""

import math

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from mindspore import Tensor

import msrl_core
from msrl_algos_ac.sde.head import StateDependentGaussian, StateDependentHead
from msrl_algos_common.layers import Layers
from msrl_core.environment import Space


def test_the_noise_is_linear_in_the_features_and_scored_by_its_variance():
    """Features (3, 4) and sigma 2 give a deviation of 10. With E = (1, -0.5) the action is 2 from the mean."""
    head = StateDependentHead(Layers(0, "relu", False).mlp(2, [], 1), 1, math.log(2), True)
    features, gaussian = Tensor(np.float32([[3, 4]])), StateDependentGaussian(Space(1, np.float32, -1, 1))
    outputs, noise = head.explore(features, Tensor(np.float32([[99, 1, -0.5]])))
    choice = gaussian.choose(outputs, None, noise)
    assert (choice - head.means(features)).item() == pytest.approx(2, rel=1e-5)
    log_prob, entropy = gaussian.score(head(features), None, choice)
    assert log_prob.item() == pytest.approx(-0.02 - math.log(10 * math.sqrt(2 * math.pi)), rel=1e-5)
    assert entropy.item() == pytest.approx(math.log(10 * math.sqrt(2 * math.pi * math.e)), rel=1e-5)


class Still(gymnasium.Env):
    """Never changes, and notes its actions. An episode has 7 steps."""

    observation_space, action_space = spaces.Discrete(1), spaces.Box(-np.inf, np.inf, (1,))

    def __init__(self, actions):
        self.actions = actions

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.actions.append(action.item())
        self.time += 1
        return 0, 0.0, self.time == 7, False, {}


def test_the_noise_is_held_for_some_steps_and_renewed_with_each_episode(tmp_path):
    actions = []
    config = {"algorithm": {"type": "ppo", "sde": True, "sde_every": 3, "hidden": [8]}, "steps": 14, "eval.every": 0}
    msrl_core.train(config | {"env": {"type": lambda: Still(actions), "number": 1}}, out=tmp_path, progress=False)
    assert np.flatnonzero(np.diff(actions[-14:])).tolist() == [2, 5, 6, 9, 12]


def test_discrete_actions_are_refused(tmp_path):
    with pytest.raises(msrl_core.InputError, match="sde explores continuous actions"):
        msrl_core.train({"algorithm": {"type": "ppo", "sde": True}, "env": "CartPole-v1"}, out=tmp_path)

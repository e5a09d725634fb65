import math

import numpy as np
import pytest
from mindspore import Tensor

import msrl_core
from msrl_algos_dqn.model import QModel
from msrl_core.environment import Space, Spaces
from msrl_core.testing import AlgorithmSuite, EnvironmentSuite, tasks
from msrl_munchausen.algorithm import MunchausenConfig
from msrl_munchausen.catch import Catch
from msrl_munchausen.learner import MunchausenLoss


class TestMunchausen(AlgorithmSuite):
    masks = False
    settings = {"hidden": [16], "learning_starts": 100, "learning_rate": 3e-3, "target_every": 50}
    config = {"algorithm": {"type": "m-dqn", **settings}, "steps": 3000}

    def test_the_cpu_engine_runs_all_of_it(self, run):
        assert run.summary["engine"] == "cpu"

    def test_masks_are_refused(self, tmp_path):
        with pytest.raises(msrl_core.InputError, match="no action masks"):
            self.train(tmp_path, {"env": tasks.MaskedMatch})


def test_the_target_adds_a_floored_bonus_to_the_soft_value():
    config = MunchausenConfig(hidden=(), temperature=2, alpha=0.5, floor=-1)
    spaces = Spaces(Space((), np.int32, 0, 2), Space((), np.int32, 0, 2))
    model = QModel({"config": config, "spaces": spaces, "engine": None, "seed": 0})
    # The trained Q is 0. The target's policy is (1/4, 3/4) in state 0, and even in state 1, where both Q are 5.
    model.online.head[0].weight.asnumpy()[...] = 0
    model.target.head[0].weight.asnumpy()[...] = [[0, 5], [2 * math.log(3), 5]]
    for network in (model.online, model.target):
        network.head[0].bias.asnumpy()[...] = 0
    states, choices = Tensor(np.int32([0, 0])), Tensor(np.int32([[0], [1]]))
    rewards, discounts = Tensor(np.float32([3, 1])), Tensor(np.float32([0, 0.5]))
    _, errors = MunchausenLoss(model, config)((states,), choices, rewards, discounts, (states + 1,), None, None)
    floored, whole = 3 + 0.5 * -1, 1 + 0.5 * 2 * math.log(3 / 4) + 0.5 * (5 + 2 * math.log(2))
    np.testing.assert_allclose(errors.asnumpy(), [floored, whole], rtol=1e-5)


class TestCatch(EnvironmentSuite):
    @pytest.fixture
    def environment(self):
        return Catch, {"rows": 6}


@pytest.mark.parametrize(("action", "column"), [(0, 0), (1, 2), (2, 4)])
def test_only_a_ball_above_the_paddle_is_caught(action, column):
    env = Catch({"seed": 0})
    for _ in range(20):
        ball = env.reset()[0].argmax()
        rewards = [env.step(action).reward for _ in range(9)]
        assert rewards == [0] * 8 + [1 if ball == column else -1]

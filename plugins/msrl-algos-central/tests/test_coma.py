import numpy as np
import pytest
from mindspore import Tensor

import msrl_core
from msrl_algos_central.coma import counterfactual_advantage
from msrl_core import InputError
from msrl_core.environment import Space
from msrl_core.testing import TeamAlgorithmSuite
from msrl_core.testing.tasks import Task

SMALL = {"type": "coma", "hidden": [32], "rollout": 4, "batch_size": 32, "learning_rate": 5e-3, "gamma": 0.5}


@pytest.mark.slow
class TestCOMA(TeamAlgorithmSuite):
    config = {"algorithm": SMALL, "env": {"number": 8}, "steps": 8000}


def test_the_baseline_is_the_policys_mean_q_so_a_dead_agent_has_no_advantage():
    q_values, probabilities = (
        Tensor([[1.0, 5.0, 99.0], [7.0, 99.0, 99.0]]),
        Tensor([[0.75, 0.25, 0.0], [1.0, 0.0, 0.0]]),
    )
    advantage = counterfactual_advantage(q_values, probabilities, Tensor(np.array([[1], [0]], np.int32)))
    assert advantage.asnumpy().tolist() == [5 - (0.75 + 1.25), 0]


class Crosswind(Task):
    """The rower's stroke adds 0 or 0.2 to the reward, and the wind's action -10 or 10. Actions count from 5."""

    observation_space = Space(1, np.float32, batch_shape=2)
    action_space = Space((), np.int32, 5, 7, batch_shape=2)
    teams = {"wind": (0,), "rower": (1,)}

    def show(self, cue):
        return np.ones((2, 1))

    def reward(self, action):
        return 20.0 * (action[0] - 5.5) + 0.2 * (action[1] - 5)


def test_the_critic_tells_an_agents_small_part_from_the_others_large_one(tmp_path):
    algorithm = SMALL | {"gamma": 0, "teams": {"wind": "random"}, "normalize_rewards": False, "entropy_weight": 0}
    config = {"algorithm": algorithm, "env": {"type": Crosswind, "number": 8}, "steps": 12_000, "eval.every": 0}
    run = msrl_core.train(config, out=tmp_path, progress=False)
    assert run.metrics["value_loss"][-1, 1] > 50 and run.metrics["q_loss"][-1, 1] < 3
    assert msrl_core.load(run).predict(np.ones((2, 1)))[1] == 6


class Vigil(Task):
    """Both agents see a cue only at first. The second dies after answering it, and the first must answer it last."""

    cues, length = 2, 3
    observation_space = Space(2, np.float32, batch_shape=2)
    action_space = Space((), np.int32, 0, 3, batch_shape=2)
    mask_space = Space(3, np.bool_, batch_shape=2)
    restorable = False

    def show(self, cue):
        if not self.time:
            self.first = cue
        return np.tile(np.eye(2)[cue] * (not self.time), (2, 1))

    def action_mask(self):
        return np.array([[False, True, True], [self.time > 0, not self.time, not self.time]])

    def reward(self, action):
        assert self.action_mask()[[0, 1], action].all()
        return float(self.time != 1 and action[1 - self.time // 2] == self.first + 1)


@pytest.mark.slow
def test_agents_with_their_own_policies_remember_and_go_on_when_one_has_died(tmp_path):
    algorithm = SMALL | {"gamma": 0.9, "memory": 8, "rollout": 6, "sequence": 6, "batch_size": 48, "policies": "agent"}
    config = {"algorithm": algorithm, "env": {"type": Vigil, "number": 8}, "steps": 20_000, "eval.every": 0}
    run = msrl_core.train(config, out=tmp_path, progress=False)
    assert msrl_core.evaluate(run, {"env": Vigil}).mean_return == 2


def test_continuous_actions_are_refused():
    class Steering(Crosswind):
        action_space = Space(1, np.float32, -1, 1, batch_shape=2)

    with pytest.raises(InputError, match="one discrete action"):
        msrl_core.train({"algorithm": "coma", "env": Steering})


def test_it_does_not_offer_a_bonus_that_it_could_not_use(tmp_path):
    with pytest.raises(msrl_core.InputError, match=r"no setting algorithm\.bonus"):
        msrl_core.train({"algorithm": SMALL | {"bonus": "rnd"}, "env": Task}, out=tmp_path)

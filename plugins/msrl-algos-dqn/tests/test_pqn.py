import numpy as np
import pytest

import msrl_core
from msrl_core.environment import Space, Step
from msrl_core.testing import AlgorithmSuite
from msrl_core.testing.tasks import Task

SMALL = {"type": "pqn", "hidden": [16], "learning_rate": {"start": 1e-2}, "rollout": 8, "batch_size": 32}


@pytest.mark.slow
class TestPQN(AlgorithmSuite):
    config = {"algorithm": SMALL, "steps": 12_800, "env": {"number": 8}}


@pytest.mark.slow
class TestPQNWithMemory(AlgorithmSuite):
    algorithm = SMALL | {"memory": 8, "sequence": 4, "dueling": True}
    config = {"algorithm": algorithm, "steps": 12_800, "env": {"number": 8}}


class Fork(Task):
    """The first step earns nothing. In the second and last, the action is the reward: 0 or 1."""

    observation_space = action_space = Space((), np.int32, 0, 2)

    def reset(self):
        self.second = False
        return np.int32(0)

    def step(self, action):
        last, self.second = self.second, True
        return Step(np.int32(1), float(action * last), last)


@pytest.mark.parametrize("decay", [0.0, 0.6])
def test_the_target_mixes_the_best_next_value_with_the_return_that_followed(tmp_path, decay):
    """After the first step the best value is 1, and random play earns 0.5."""
    algorithm = SMALL | {"epsilon": 1, "gamma": 1, "gae_lambda": decay}
    config = {"algorithm": algorithm, "env": {"type": Fork, "number": 8}, "steps": 6400, "eval.every": 0}
    agent = msrl_core.load(msrl_core.train(config, out=tmp_path, progress=False))
    np.testing.assert_allclose(agent.q_values([0, 1]), [[1 - decay / 2] * 2, [0, 1]], atol=0.06)


def test_it_does_not_offer_a_bonus_that_it_could_not_use(tmp_path):
    with pytest.raises(msrl_core.InputError, match=r"no setting algorithm\.bonus"):
        msrl_core.train({"algorithm": SMALL | {"bonus": "rnd"}, "env": Task}, out=tmp_path)

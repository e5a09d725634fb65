import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor

import msrl_core
from msrl_algos_qmix.learner import lambda_targets
from msrl_algos_qmix.mixers import MonotonicMixer
from msrl_core.environment import Environment, Space, Step
from msrl_core.testing import TeamAlgorithmSuite

SMALL = {"memory": 16, "batch_size": 8, "train_every": 8, "learning_starts": 64, "target_every": 200}


class TestQMIX(TeamAlgorithmSuite):
    config = {"algorithm": SMALL | {"type": "qmix", "longest_episode": 7, "learning_rate": 5e-3}, "steps": 4000}


@pytest.mark.slow
class TestIQL(TeamAlgorithmSuite):
    config = {"algorithm": SMALL | {"type": "iql", "longest_episode": 4, "learning_rate": 5e-3}, "steps": 4000}


class TwoStep(Environment):
    """Section 5 of arXiv:1803.11485. The first agent picks a game that always pays 7, or one that can pay 8."""

    observation_space = Space((), np.int32, 0, 3, batch_shape=2)
    action_space = Space((), np.int32, 0, 2, batch_shape=2)
    global_state_space = Space(3, np.float32)

    def __init__(self, params, env_id):
        self.game = 0

    def reset(self):
        self.game = 0
        return [0, 0]

    def step(self, action):
        if self.game == 0:
            self.game = 1 + action[0]
            return Step([self.game] * 2, 0, False)
        return Step([self.game] * 2, 7 if self.game == 1 else [[0, 1], [1, 8]][action[0]][action[1]], True)

    def global_state(self):
        return np.eye(3)[self.game]


@pytest.mark.parametrize(("name", "expected"), [("qmix", 8), ("vdn", 7)])
def test_only_qmix_finds_the_joint_best_of_the_two_step_game(tmp_path, name, expected):
    settings = {"type": name, "epsilon": 1, "td_lambda": 0, "longest_episode": 2, "batch_size": 32, "train_every": 2}
    config = {"algorithm": SMALL | settings, "env": {"type": TwoStep, "number": 1}, "steps": 10_000, "eval.every": 0}
    run = msrl_core.train(config, out=tmp_path, progress=False)
    assert msrl_core.evaluate(run, {"env": TwoStep}, episodes=1).returns == [expected]


def test_an_episode_longer_than_a_lane_is_refused(tmp_path):
    config = {"algorithm": SMALL | {"type": "vdn", "longest_episode": 1}, "env": TwoStep}
    with pytest.raises(msrl_core.InputError, match="longest_episode"):
        msrl_core.train(config, out=tmp_path, progress=False)


def targets(value, reward, terminated, last, lanes=1):
    target, share = np.zeros_like(value, np.float32), np.zeros(len(last), np.float32)
    numbers, flags = (np.array(x, np.float32) for x in (value, reward)), (np.array(x, bool) for x in (terminated, last))
    lambda_targets(target, share, *numbers, *flags, lanes, np.zeros(3), 0.5, 0.25)
    return target[share > 0].tolist(), share.tolist()


def test_targets_stop_at_each_episodes_end_and_bootstrap_from_a_truncated_ones_successor():
    # Two steps cut short with a final value of 8, then one step that terminates, then a step that the lane cuts off.
    value, reward = [[99], [4], [8], [99], [99], [99]], [[0, 2], [2, 2], [9, 9], [3, 3], [9, 9], [9, 9]]
    target, share = targets(value, reward, [0, 0, 0, 1, 0, 0], [0, 0, 1, 0, 1, 1])
    assert target == [[1 + 0.5 * (0.75 * 4 + 0.25 * 6)], [2 + 0.5 * 8], [3]]
    assert share == pytest.approx([1 / 3, 1 / 3, 0, 1 / 3, 0, 0])


def test_without_mixing_each_agent_of_each_lane_has_its_own_target():
    target, _ = targets(
        [[9, 9], [9, 9], [2, 4], [6, 8]], [[1, 2], [3, 4], [9, 9], [9, 9]], [0] * 4, [0, 0, 1, 1], lanes=2
    )
    assert target == [[2, 4], [6, 8]]


def test_the_mixed_value_never_falls_when_an_agents_rises():
    ms.set_seed(0)
    values, state = (Tensor(x) for x in np.random.default_rng(0).normal(0, 3, (2, 200, 4)).astype(np.float32))
    assert ms.grad(MonotonicMixer(4, 4))(values, state).asnumpy().min() >= 0

"""Values are unbiased, and stay bounded. `AlgorithmSuite` tests each algorithm in odd units."""

import numpy as np
import pytest

import msrl_core
from msrl_core.environment import Space, Step
from msrl_core.testing.tasks import Endless, Match, Task

DQN = {"type": "dqn", "hidden": [16], "learning_rate": {"start": 3e-3}, "learning_starts": 200, "target_every": 10}


def trained(out, algorithm, env, steps):
    config = {"algorithm": algorithm, "env": env, "steps": steps, "eval.every": 0}
    run = msrl_core.train(config, out=out, progress=False)
    return msrl_core.load(run, {"engine": "eager"})  # a few calls take less time than compiling them


class Lottery(Task):
    """A sure 3, or a ticket of which every fiftieth pays 500, and so is worth 10."""

    cues, length, tickets = 1, 1, 0
    observation_space, action_space = Space((), np.int32, 0, 1), Space((), np.int32, 0, 2)

    def reward(self, action):
        self.tickets += int(action)
        return 500.0 * (self.tickets % 50 == 1 + self._env_id * 6) if action else 3.0


@pytest.mark.parametrize(
    "algorithm", [DQN, {"type": "ppo", "hidden": [16], "learning_rate": {"start": 1e-2}}, {"type": "q-learning"}]
)
def test_a_rare_large_reward_counts_in_full(tmp_path, algorithm):
    agent = trained(tmp_path, algorithm, Lottery, 16_000)
    assert agent.predict(0) == 1
    assert agent.value(0) == pytest.approx(10, abs=3)


class Clock(Endless):
    """It shows the time, so the final observation is one that is never acted in."""

    observation_space = Space(1, np.float32)

    def show(self, cue):
        return np.float32([self.time])


def test_values_do_not_feed_on_a_final_observation_beyond_all_others(tmp_path):
    agent = trained(tmp_path, DQN | {"gamma": 0.95, "hidden": [128, 128]}, Clock, 4000)
    np.testing.assert_allclose(agent.value([[0], [3], [4]]), 20, atol=0.5)


class Wage(Task):
    """Each step pays a thousand. Action 1 pays one more, but ends the episode."""

    cues, length = 1, 10**9
    observation_space, action_space = Space((), np.int32, 0, 1), Space((), np.int32, 0, 2)

    def step(self, action):
        return Step(np.int32(0), 1000.0 + action, bool(action))


@pytest.mark.parametrize("algorithm", [DQN | {"learning_rate": 3e-3}, {"type": "q-learning", "epsilon": 0.5}])
def test_centring_rewards_does_not_make_ending_look_better(tmp_path, algorithm):
    agent = trained(tmp_path, algorithm | {"gamma": 0.5}, Wage, 4000)
    np.testing.assert_allclose(agent.q_values(0), [2000, 1001], rtol=0.02)


class Salaried(Match):
    """Every episode terminates after four steps, each of which pays a thousand more."""

    def reward(self, action):
        return 1000 + super().reward(action)


@pytest.mark.parametrize("algorithm", [DQN | {"n_step": 2}, {"type": "ppo", "hidden": [16], "learning_rate": 3e-3}])
def test_rewards_far_from_zero_are_learned_in_episodes_that_terminate_at_one_length(tmp_path, algorithm):
    agent = trained(tmp_path, algorithm | {"gamma": 0.5}, Salaried, 6000)
    assert agent.predict([0, 1, 2]).tolist() == [5, 6, 7]
    np.testing.assert_allclose(agent.value([0, 1, 2]), 1001 / (1 - 0.5 * 3 / 4), atol=5)

"""Dict and Tuple actions, from environments written as their users would."""

import sys
import types

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv

import msrl_core
from msrl_core.testing import tasks
from msrl_envs_gym import AsGymnasium

SMALL = {"hidden": [16], "learning_rate": {"start": 1e-2}}
ORDER = spaces.Dict(
    speed=spaces.Box(100, 500, (1,), np.float64),
    gear=spaces.Discrete(3, start=1),
    lamps=spaces.Tuple([spaces.MultiBinary(2), spaces.Box(-1, 1, ())]),
)


def score(action, cue):
    """The best lamps differ, so neither is right alone. Gear 3 would be best, but is legal only with cue 1."""
    assert ORDER.contains(action), action
    assert cue or action["gear"] != 3
    lamps = action["lamps"][0]
    return action["gear"] + (lamps[0] > lamps[1]) - ((action["speed"][0] - 200 - 200 * cue) / 100) ** 2


class Drive(gym.Env):
    observation_space, action_space = spaces.Discrete(2), ORDER

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(2))
        return self.cue, {"action_mask": {"gear": np.array([1, 1, self.cue], np.int8)}}

    def step(self, action):
        return self.cue, score(action, self.cue), True, False, {}


class Convoy(ParallelEnv):
    possible_agents, metadata = ["car_0", "car_1"], {}

    def observation_space(self, agent):
        return spaces.Discrete(2)

    def action_space(self, agent):
        return ORDER

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        masks = {agent: {"action_mask": {"gear": [1, 1, cue]}} for cue, agent in enumerate(self.agents)}
        return {"car_0": 0, "car_1": 1}, masks

    def step(self, actions):
        rewards = {agent: score(actions[agent], cue) for cue, agent in enumerate(self.agents)}
        self.agents, over = [], dict.fromkeys(rewards, True)
        return {"car_0": 0, "car_1": 1}, rewards, over, dict.fromkeys(rewards, False), {}


def vector_of_drives():
    return gym.vector.SyncVectorEnv([Drive] * 8, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP)


def check_best(action):
    assert action["gear"].tolist() == [2, 3] and action["lamps"][0].tolist() == [[1, 0]] * 2
    np.testing.assert_allclose(action["speed"], [[200], [400]], atol=30)


def train(tmp_path, algorithm, env, steps, **settings):
    config = {"algorithm": {"type": algorithm, **SMALL, **settings}, "env": env, "steps": steps, "eval": {"every": 0}}
    return msrl_core.load(msrl_core.train(config, out=tmp_path, progress=False))


@pytest.mark.parametrize("env", [Drive, pytest.param(vector_of_drives, marks=pytest.mark.slow)])
def test_ppo_learns_each_part_within_its_mask(tmp_path, env):
    agent = train(tmp_path, "ppo", env, 6000, rollout=32, epochs=10)
    check_best(agent.predict([0, 1], {"gear": [[1, 1, 0], [1, 1, 1]]}))
    action = agent.predict(0, {"gear": [1, 0, 0]}, deterministic=False)
    assert action["gear"] == 1 and action["speed"].shape == (1,) and -1 <= action["lamps"][1] <= 1


@pytest.mark.slow
@pytest.mark.parametrize("memory", [0, 8])
def test_sac_learns_each_part_within_its_mask(tmp_path, memory):
    agent = train(tmp_path, "sac", Drive, 5000, batch_size=64, learning_starts=200, hidden=[32, 32], memory=memory)
    action = agent.predict([0, 1], {"gear": [[1, 1, 0], [1, 1, 1]]})
    check_best(action[0] if memory else action)


def test_a_team_learns_each_part_within_its_mask(tmp_path, monkeypatch):
    with pytest.raises(msrl_core.InputError, match="pettingzoo:module:Class"):
        train(tmp_path, "mappo", Convoy, 10)
    monkeypatch.setitem(sys.modules, "convoy", types.SimpleNamespace(Convoy=Convoy))
    agent = train(tmp_path, "mappo", "pettingzoo:convoy:Convoy", 3000, rollout=8, batch_size=64)
    check_best(agent.predict(np.eye(2), {"gear": [[1, 1, 0], [1, 1, 1]]}))


@pytest.mark.parametrize("algorithm", ["dqn", "td3"])
def test_other_algorithms_name_one_that_takes_them(tmp_path, algorithm):
    with pytest.raises(msrl_core.InputError, match="ppo"):
        train(tmp_path, algorithm, Drive, 10)


def test_an_exported_environment_takes_dicts():
    env = AsGymnasium(tasks.MatchAndAim({}), replace_illegal=True)
    assert env.action_space == spaces.Dict(aim=spaces.Box(2, 6, (1,)), match=spaces.Discrete(3, start=5))
    cue, _ = env.reset(seed=0)
    cue, reward, *_ = env.step({"aim": np.array([3.0 + cue], np.float32), "match": 5 + cue})
    assert reward == 2
    env.step({"aim": np.array([3.0], np.float32), "match": 5 + (cue + 1) % 3})  # the task refuses an illegal one

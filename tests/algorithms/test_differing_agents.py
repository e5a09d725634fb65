"""Agents that differ in what they see, in how they act, or only in their job."""

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv

import msrl_core
from msrl_algos_ac.on_policy.algorithms import TeamPPOConfig
from msrl_algos_common.teams.policies import groups_of
from msrl_core import InputError
from msrl_core.environment import Space
from msrl_core.testing import StopAt
from msrl_core.testing.tasks import Task
from msrl_envs_gym import PettingZooEnvironment

PPO = {"hidden": [16], "rollout": 8, "batch_size": 64, "learning_rate": 1e-2, "gamma": 0, "entropy_weight": 0}
MADDPG = {"hidden": [32], "batch_size": 32, "learning_rate": 5e-3, "gamma": 0, "learning_starts": 200, "train_every": 4}
SETTINGS = {"mappo": PPO, "ippo": PPO, "maddpg": MADDPG}


class Dock(ParallelEnv):
    """Each step, a ship arrives at berth 0 or 1.

    The pilot sees the berth, and names it: 10 or 11, never 12. Each crane reads it from a gauge in its own units. The
    first must swing to 20 or 40 degrees, and the second, which only has the opposite job, to 40 or 20.
    """

    metadata = {"name": "dock"}
    possible_agents = ["pilot", "crane_0", "crane_1"]

    def observation_space(self, agent):
        return spaces.Discrete(2) if agent == "pilot" else spaces.Box(-np.inf, np.inf, (3,))

    def action_space(self, agent):
        return spaces.Discrete(3, start=10) if agent == "pilot" else spaces.Box(10, 50, (1,))

    def reset(self, seed=None, options=None):
        if seed is not None or not hasattr(self, "rng"):
            self.rng = np.random.default_rng(seed)
        self.agents, self.time = self.possible_agents[:], 0
        return self.arrive()

    def arrive(self):
        self.berth = int(self.rng.integers(2))
        gauges = {"crane_0": [5000 + 100 * self.berth, 0, 1], "crane_1": [self.berth / 1000, 0, 1]}
        observations = {"pilot": self.berth} | {name: np.array(gauge, np.float32) for name, gauge in gauges.items()}
        return observations, {"pilot": {"action_mask": np.array([1, 1, 0], np.int8)}, "crane_0": {}, "crane_1": {}}

    def step(self, actions):
        assert all(self.action_space(agent).contains(actions[agent]) for agent in self.agents)
        assert actions["pilot"] != 12
        goals = {"crane_0": 20 + 20 * self.berth, "crane_1": 40 - 20 * self.berth}
        rewards = {name: 1 - abs(float(actions[name][0]) - goal) / 20 for name, goal in goals.items()}
        rewards["pilot"] = float(actions["pilot"] == 10 + self.berth)
        self.time += 1
        terminations, truncations = dict.fromkeys(self.agents, self.time == 4), dict.fromkeys(self.agents, False)
        if self.time == 4:
            self.agents = []
        observations, infos = self.arrive()
        return observations, rewards, terminations, truncations, infos


DOCK = {"type": f"pettingzoo:{__name__}:Dock"}


def test_differing_action_spaces_become_parts_and_each_agent_is_given_its_own():
    env = PettingZooEnvironment({"name": Dock, "seed": 0})
    berth = env.reset()[0].argmax()
    assert env.action_mask().tolist() == [[1, 1, 0], [1, 0, 0], [1, 0, 0]]
    step = env.step({"pilot": np.array([10 + berth, 10, 10]), "crane_0": np.array([[10], [20 + 20 * berth], [30]])})
    assert step.reward.tolist() == [1, 1, 0.5]


@pytest.mark.parametrize("name", ["mappo", *(pytest.param(n, marks=pytest.mark.slow) for n in ("ippo", "maddpg"))])
def test_each_agent_learns_its_own_job_in_its_own_units(tmp_path, name):
    algorithm = SETTINGS[name] | {"type": name, "policies": "agent"}
    env = DOCK | {"teams": {"all": Dock.possible_agents}, "number": 8}
    run = msrl_core.train({"algorithm": algorithm, "env": env, "steps": 2500, "eval.every": 0}, out=tmp_path)
    assert {"team_0/loss", "team_1/loss", "team_2/loss"} <= run.metrics.keys()
    agent = msrl_core.load(run)
    action = agent.predict(
        [[[1, 0, 0], [5000, 0, 1], [0, 0, 1]], [[0, 1, 0], [5100, 0, 1], [1e-3, 0, 1]]], [[[1, 1, 0]] * 3] * 2
    )
    assert agent.ranked and action["pilot"][:, 0].tolist() == [10, 11]
    np.testing.assert_allclose(action["crane_0"][:, 1:, 0], [[20, 40], [40, 20]], atol=4)


class Relay(Task):
    """Three runners see the cue, which they must answer in turn with 0, 1 or 2 added. A referee earns nothing."""

    observation_space = Space((), np.int32, 0, 3, batch_shape=4)
    action_space = Space((), np.int32, 0, 3, batch_shape=4)
    teams = {"runners": (0, 2, 3), "referee": (1,)}

    def show(self, cue):
        return np.full(4, cue, np.int32)

    def reward(self, action):
        return np.mean(action[[0, 2, 3]] == (self.cue + np.arange(3)) % 3)


def test_a_policy_of_one_agent_still_observes_its_team_or_all_teams():
    config, spaces = TeamPPOConfig(policies={"anchor": [3]}), Relay({}).spaces
    assert groups_of(config, spaces) == {
        "runners": ("runners", (0, 2), (0, 2, 3)),
        "anchor": ("runners", (3,), (0, 2, 3)),
        "referee": ("referee", (1,), (1,)),
    }
    assert groups_of(config, spaces, sees_all_teams=True)["referee"].observed == (0, 1, 2, 3)


def relay(out, policies, *callbacks, **overrides):
    algorithm = PPO | {"type": "mappo", "teams": {"referee": "random"}} | ({"policies": policies} if policies else {})
    config = {"algorithm": algorithm, "env": Relay, "steps": 3200, "eval.every": 0}
    return msrl_core.train(config, overrides, out=out, callbacks=callbacks, progress=False)


@pytest.mark.slow
def test_a_named_group_has_its_own_policy_through_a_resume_and_a_new_start(tmp_path):
    straight, resumed = relay(tmp_path / "a", {"anchor": [3]}), relay(tmp_path / "b", {"anchor": [3]}, StopAt(1000))
    msrl_core.resume(resumed, {"env": Relay}, progress=False)
    np.testing.assert_equal(*(run.checkpoints.find("last").read("policy") for run in (straight, resumed)))
    assert {"runners/loss", "anchor/loss"} <= straight.metrics.keys()

    later = relay(tmp_path / "c", None, init_from=straight, steps=16)
    assert msrl_core.evaluate(later, {"env": Relay}).mean_return == 4
    with pytest.raises(InputError, match="init_from has the weights of"):
        relay(tmp_path / "d", "agent", init_from=straight)


@pytest.mark.parametrize(
    ("policies", "message"),
    [
        ("separate", "Give team, agent"),
        ({"a": "0"}, "Give team, agent"),
        ({"a": [0], "b": [0]}, "twice"),
        ({"a": [0, 1]}, "not of one team"),
        ({"a": [4]}, "not of one team"),
        ({"referee": [0]}, "Two policies"),
        ({"runners": [0]}, "Two policies"),
    ],
)
def test_a_mistake_in_policies_is_named(tmp_path, policies, message):
    with pytest.raises(InputError, match=message):
        relay(tmp_path, policies)

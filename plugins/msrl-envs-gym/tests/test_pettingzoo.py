import contextlib
import sys
import types
from typing import ClassVar

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv

import msrl_core
from msrl_core import InputError
from msrl_core.discovery import installed_registry
from msrl_core.testing import EnvironmentSuite
from msrl_envs_gym import AsPettingZoo, PettingZooEnvironment
from msrl_runs.config.environment import EnvironmentChoice
from msrl_runs.environments import open_environment
from msrl_runs.unsaved import saved_config


class Relay(ParallelEnv):
    """The scout leaves after step 1, runner_1 joins after step 2, and step 4 ends it. A reward is the action taken."""

    metadata: ClassVar = {"render_fps": 3}
    possible_agents = ("scout_0", "runner_0", "runner_1")

    def __init__(self, ending="terminated", render_mode=None, actions=None):
        self.ending, self.render_mode, self.actions = ending, render_mode, actions

    def observation_space(self, agent):
        if agent == "scout_0":
            return spaces.Dict(observation=spaces.Box(1, 9, (3,)), action_mask=spaces.MultiBinary(2))
        return spaces.Box(1, 9, (2,))

    def action_space(self, agent):
        if self.actions:
            return self.actions[agent == "scout_0"]
        return spaces.Discrete(2, start=10) if agent == "scout_0" else spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.random = np.random.default_rng(seed)
        self.agents, self.time, self.luck = ["scout_0", "runner_0"], 0, self.random.uniform(1, 9)
        return self.look(self.agents)

    def step(self, actions):
        assert set(actions) == set(self.agents)
        assert all(self.action_space(agent).contains(action) for agent, action in actions.items())
        self.time += 1
        self.agents = {1: ["runner_0"], 4: []}.get(self.time, ["runner_0", "runner_1"])
        everyone = {*actions, *self.agents}
        observations, infos = self.look(everyone)
        cut = self.ending == "truncated" and self.time == 4
        terminations = {agent: agent not in self.agents and not cut for agent in everyone}
        rewards = {agent: np.sum(action) for agent, action in actions.items()}
        return observations, rewards, terminations, dict.fromkeys(everyone, cut), infos

    def look(self, agents):
        scout = {"observation": np.full(3, 7.0), "action_mask": np.array([0, 1])}
        seen = {agent: scout if agent == "scout_0" else np.array([self.time + 1, self.luck]) for agent in agents}
        return seen, {agent: {"action_mask": [1, 0, 1], "time": self.time} for agent in agents}

    def state(self):
        return np.array([self.time, len(self.agents)])

    def render(self):
        return np.full((2, 2, 3), self.time, np.uint8)


def relay(**settings):
    env = PettingZooEnvironment({"name": Relay, "seed": 0, **settings})
    env.reset()
    return env


class TestContract(EnvironmentSuite):
    steps = 12

    @pytest.fixture(params=[None, [spaces.Box(-1, 1, (2,))] * 2])
    def environment(self, request):
        return PettingZooEnvironment, {"name": Relay, "kwargs": {"actions": request.param}}


def test_differing_agents_are_padded_and_absent_ones_have_only_their_no_op():
    env = relay()
    assert env.teams == {"scout": (0,), "runner": (1, 2)}
    state = env.reset()
    assert (state[0].tolist(), state[1, ::2].tolist(), state[2].tolist()) == ([7, 7, 7], [1, 0], [0, 0, 0])
    assert env.action_mask().tolist() == [[0, 1, 0], [1, 0, 1], [1, 0, 0]]
    step = env.step([1, 2, 0])
    assert (step.reward.tolist(), step.done, step.state[0].any()) == ([11, 2, 0], False, False)
    assert env.action_mask().tolist() == [[1, 0, 0], [1, 0, 1], [1, 0, 0]]
    assert (step.info["time"], set(step.info["agents"])) == (1, {"scout_0", "runner_0"})
    assert env.step([0, 0, 0]).state[:, 0].tolist() == [0, 3, 3] and env.global_state().tolist() == [2, 2]


@pytest.mark.parametrize(
    ("settings", "length", "truncated"),
    [({}, 4, False), ({"kwargs": {"ending": "truncated"}}, 4, True), ({"max_episode_steps": 3}, 3, True)],
)
def test_the_last_agents_decide_how_an_episode_ends(settings, length, truncated):
    env = relay(**settings)
    steps = [env.step(env.action_mask().argmax(-1)) for _ in range(length)]
    assert [step.done for step in steps] == [False] * (length - 1) + [True]
    assert (steps[-1].truncated, steps[-1].state[1, 0]) == (truncated, (length + 1) * truncated)
    with pytest.raises(InputError, match="reset"):
        env.step([0, 0, 0])


class Temping(Relay):
    """The temp's shift is cut after one step. It earns 1 for working, or 2 for quitting. The boss stays for three."""

    possible_agents, state = ("temp", "boss"), None

    def observation_space(self, agent):
        return spaces.Discrete(1)

    def action_space(self, agent):
        return spaces.Discrete(2, start=10)

    def reset(self, seed=None, options=None):
        self.agents, self.time = ["temp", "boss"], 0
        return dict.fromkeys(self.agents, 0), {}

    def step(self, actions):
        self.time += 1
        self.agents, quits = ["boss"] * (self.time < 3), actions.get("temp") == 11
        rewards = {"temp": 1.0 + quits} if self.time == 1 else {}
        flags = {"temp": quits, "boss": self.time == 3}, {"temp": self.time == 1 and not quits}
        return dict.fromkeys(actions, 0), rewards, *flags, {}


def test_an_agent_that_is_truncated_before_the_others_is_listed():
    assert relay(name=Temping).step([0, 0]).info["truncated_agents"] == [0]
    assert "truncated_agents" not in relay(name=Temping).step([1, 0]).info


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ippo", "mappo", "coma"])
def test_an_agent_that_is_truncated_before_the_others_keeps_its_future(tmp_path, monkeypatch, name):
    """Working is worth 1 / (1 - 0.9). Taking the end of its shift for a termination, the temp would quit."""
    monkeypatch.setitem(sys.modules, "shifts", types.SimpleNamespace(Temping=Temping))
    algorithm = {"type": name, "hidden": [8], "gamma": 0.9, "rollout": 12, "learning_rate": 1e-2, "entropy_weight": 0.2}
    config = {"algorithm": algorithm, "env": {"type": "pettingzoo:shifts:Temping", "number": 4}, "steps": 12_000}
    agent = msrl_core.load(msrl_core.train(config, {"eval.every": 0}, out=tmp_path, progress=False))
    assert agent.predict({"temp": 0}) == {"temp": 10}


@pytest.mark.slow
def test_a_team_answers_pettingzoos_dict_with_one(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "relays", types.SimpleNamespace(Relay=Relay))
    config = {"algorithm": {"type": "ippo", "hidden": [8], "memory": 4}, "env": "pettingzoo:relays:Relay", "steps": 8}
    agent, env = msrl_core.load(msrl_core.train(config, {"eval.every": 0}, out=tmp_path, progress=False)), Relay()
    (observations, infos), adapted = env.reset(seed=0), relay()
    rows, memory = agent.predict(adapted.reset(), adapted.action_mask())
    seen = adapted.env.look(["scout_0", "runner_0"])
    np.testing.assert_equal(agent.predict(*seen), ({"scout_0": 11, "runner_0": rows[1]}, memory))
    while env.agents:
        actions, memory = agent.predict({name: observations[name] for name in env.agents}, infos, memory)
        observations, *_, infos = env.step(actions)
    assert agent.predict({"runner_1": [1, 1]}, {"runner_1": [0, 1, 0]})[0] == {"runner_1": 1}
    with pytest.raises(InputError, match="runner_0 was trained with an action mask"):
        agent.predict(seen[0])
    with pytest.raises(InputError, match="not in `possible_agents`"):
        agent.predict({"runner_7": [1, 1]})


def test_rewards_can_be_shared_and_teams_named():
    env = relay(shared_reward=True)
    assert not env.teams and env.step([1, 2, 0]).reward == pytest.approx(13 / 3)
    assert relay(teams={"a": ["runner_1", "scout_0"], "b": ["runner_0"]}).teams == {"a": (0, 2), "b": (1,)}


@pytest.mark.parametrize("action", [[0, 0, 0], [1, 1, 0], [1, 0, 2], [2, 0, 0], [1, 0, 3], [1, 0, -1], [1, 0]])
def test_a_bad_action_changes_nothing(action):
    env = relay()
    with pytest.raises(InputError, match=r"cannot take|are not in"):
        env.step(action)
    assert env.env.time == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "pettingzoo:absent_module"}, "Cannot import"),
        ({"name": "pettingzoo:json"}, "no parallel form"),
        ({"name": "pettingzoo:classic/rps-v9"}, "Did you mean 'classic/rps-v2'"),
        ({"name": lambda: __import__("absent_physics")}, "not installed.*absent_physics"),
        ({"name": dict}, "gave a dict"),
        ({"kwargs": {"size": 3}}, "size.*env.kwargs"),
        ({"teams": {"a": ["scout_0"]}}, "exactly one team"),
        ({"teams": {"a": "scout_0"}}, "list of agents"),
        ({"teams": {"a": ["scout_0"]}, "shared_reward": True}, "both given"),
    ],
)
def test_bad_settings_name_the_cause(settings, message):
    with pytest.raises(InputError, match=message):
        relay(**settings)


def test_a_missing_pettingzoo_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "pettingzoo", None)
    with pytest.raises(InputError, match="pip install pettingzoo"):
        relay()


def test_rendering_is_asked_for_when_it_is_built():
    assert relay(**PettingZooEnvironment.render_settings).render().shape == (2, 2, 3)
    with pytest.raises(InputError, match="render = true"):
        relay().render()


def test_a_config_names_one_of_pettingzoos_own():
    table = {"type": "pettingzoo:classic/rps-v2", "kwargs": {"max_cycles": 2}}
    with contextlib.closing(open_environment(EnvironmentChoice.resolve(table, installed_registry()), 0, 2)) as env:
        env.reset()
        step = env.step([[0, 1], [2, 2]])  # Paper beats rock. Each player sees the other's move, one-hot.
        assert step.reward.tolist() == [[-1, 1], [0, 0]] and step.state[0].tolist() == [[0, 1, 0, 0], [1, 0, 0, 0]]
        assert env.step([[0, 0], [0, 0]]).truncated.all()


def test_an_exported_battle_comes_back_the_same():
    from msrl_envs_smac import BattleSimulator

    direct = BattleSimulator({"name": "3m", "seed": 3})
    round_trip = PettingZooEnvironment({"name": lambda: AsPettingZoo("smac-sim:3m"), "seed": 3, "shared_reward": True})
    np.testing.assert_array_equal(round_trip.reset(), direct.reset()[0])
    while True:
        actions = 8 - direct.result.mask[0, :, ::-1].argmax(-1)
        one, other = direct.step(actions[None]), round_trip.step(actions)
        assert (other.reward, other.done) == (pytest.approx(one.reward[0]), one.done[0])
        if other.done:
            break
        np.testing.assert_array_equal(round_trip.global_state(), one.global_state[0])
        np.testing.assert_array_equal(round_trip.action_mask(), one.mask[0])
    assert other.info["win_rate"] == one.info[0]["win_rate"]


class Shifts(ParallelEnv):
    """Worker `i` ends at step `i + 1`, which only the flags say. The state needs all of them."""

    metadata: ClassVar = {}
    possible_agents = agents = ("worker_0", "worker_1")

    def __init__(self, seen=1):
        self.seen = seen

    def observation_space(self, agent):
        return spaces.Dict(observation=spaces.Discrete(3), action_mask=spaces.Tuple([spaces.MultiBinary(2)] * 2))

    def action_space(self, agent):
        return spaces.MultiDiscrete([2, 2], start=[5, 0])

    def look(self):
        return {agent: {"observation": self.seen, "action_mask": ([0, 1], [1, 0])} for agent in self.agents}

    def reset(self, seed=None, options=None):
        self.time = 0
        return self.look(), {}

    def step(self, actions):
        self.time += 1
        ended = {agent: self.time > i for i, agent in enumerate(self.agents)}
        return self.look(), {"worker_0": np.ones((1, 1)), "worker_1": 2}, ended, {}, dict.fromkeys(self.agents)

    def state(self):
        return np.array([1 / (self.time < 2)])


def test_masks_of_several_features_and_ends_are_taken_from_what_a_step_returns():
    env = relay(name=Shifts)
    assert env.action_mask().tolist() == [[0, 1, 1, 0]] * 2
    with pytest.raises(InputError, match="worker_1 cannot take"):
        env.step([[6, 0], [6, 1]])
    step = env.step([[6, 0], [6, 0]])
    assert (step.state.tolist(), step.reward.tolist(), step.done) == ([[0, 0, 0], [0, 1, 0]], [1, 2], False)
    assert env.global_state().tolist() == [1]
    assert env.step([[5, 0], [6, 0]]).terminated and env.global_state().tolist() == [1]


@pytest.mark.parametrize(("seen", "message"), [(-1, "not in Discrete"), (1.5, "holds 1.5")])
def test_a_category_outside_its_space_is_refused(seen, message):
    with pytest.raises(InputError, match=message):
        relay(name=Shifts, kwargs={"seen": seen})


def test_a_run_stored_before_such_masks_were_applied_keeps_its_spaces():
    stored = {"env": {"type": f"pettingzoo:{__name__}:Shifts"}, "recorded": {}}
    settings = saved_config(types.SimpleNamespace(config=stored), (), ["env"])["env"]
    env = relay(name=Shifts, **{key: value for key, value in settings.items() if key != "type"})
    assert (env.mask_space, env.observation_space.shape) == (None, (2, 3))

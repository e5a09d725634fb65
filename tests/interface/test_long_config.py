"""The parts of MindSpore RL's `algorithm_config` and `Session` that no built-in algorithm uses."""

import copy
import re
from contextlib import closing

import mindspore as ms
import numpy as np
import pytest

from msrl_buffers_priority import PriorityReplayBuffer
from msrl_buffers_uniform import ReplayBuffer
from msrl_core import InputError
from msrl_core.agent import Actor, Agent, Learner, Trainer
from msrl_core.core import MSRL, Session
from msrl_core.environment import Environment, Space, Wrapper
from msrl_core.utils.callback import CheckpointCallback, EvaluateCallback
from msrl_envs_gym import GymEnvironment
from msrl_envs_tag import MsEnvironment


class Networks:
    def __init__(self, params):
        self.weights = np.random.default_rng(params["seed"]).random(1)


class Role(Actor, Learner):
    def __init__(self, params, actor_id=None):
        self.params, self.seen = params, np.zeros(1)

    def learn(self, experience):
        self.params["weights"] += experience
        self.seen += 1

    def state_parts(self):
        return {"seen": self.seen}


class Still(Environment):
    observation_space, action_space = Space(1, np.float32), Space((), np.int32, 0, 2)
    closed = False

    def __init__(self, params):
        self.params = params

    def reset(self):
        return np.zeros(1, np.float32)

    def step(self, action):
        return self.reset(), 1.0, False

    def close(self):
        self.closed = True


class Episodes(Trainer):
    def __init__(self, msrl, params=None):
        super().__init__(msrl)
        self.params = params

    def train_one_episode(self):
        for index, agent in enumerate(self.msrl.agent):
            agent.learn(index + 1)
        return 0.0, 1.0, 1

    def evaluate(self):
        return self.params["a"] + self.params["b"]


CONFIG = {
    "actor": {"number": 1, "type": Role, "params": None, "policies": ["weights"], "pass_environment": True},
    "learner": {"number": 1, "type": Role, "networks": ["weights"]},
    "policy_and_network": {"type": Networks},
    "collect_environment": {"number": 1, "type": Still},
    "eval_environment": {"number": 1, "type": Still},
    "engine": None,
    "seed": 0,
}
TEAM = CONFIG | {"agent": {"number": 2, "type": Agent}}


def test_each_agent_has_its_own_networks():
    msrl = MSRL(TEAM)
    weights = [agent._actors.params["weights"] for agent in msrl.agent]
    assert weights[0] != weights[1]
    assert all(agent._learner.params["weights"] is own for agent, own in zip(msrl.agent, weights, strict=True))
    assert not hasattr(msrl, "agent_act")
    with pytest.raises(InputError, match=re.escape("msrl.agent[index].learn")):
        msrl.agent_learn(1)
    assert MSRL(CONFIG).agent == []


def test_every_agent_is_saved_and_the_folder_may_be_named_before_it_exists(tmp_path):
    def train(seed, episodes):
        folder = tmp_path / "ckpt"
        session = Session(TEAM | {"seed": seed}, None, {"ckpt_path": str(folder)}, [CheckpointCallback(1, folder)])
        session.run(Episodes, episode=episodes)
        return session.msrl

    start = [networks.weights.item() for networks in MSRL(TEAM).policy_and_network]
    train(seed=0, episodes=2)
    msrl = train(seed=1, episodes=3)
    assert [networks.weights.item() for networks in msrl.policy_and_network] == pytest.approx(np.add(start, [3, 6]))
    assert [learner.seen for learner in msrl.learner] == [3, 3]


@pytest.mark.parametrize("folder", ["mistyped", "ckpt"])
def test_training_never_starts_afresh_from_a_wrong_path_or_foreign_files(tmp_path, folder):
    (tmp_path / "ckpt" / "policy_net").mkdir(parents=True)
    session = Session(CONFIG, params={"ckpt_path": tmp_path / folder})
    with pytest.raises(InputError, match="no checkpoint"):
        session.run(Episodes, episode=1, callbacks=[CheckpointCallback(1, tmp_path / "ckpt")])


def test_what_run_is_given_wins_over_the_constructor():
    first, second = EvaluateCallback(1), EvaluateCallback(1)
    Session(CONFIG, params={"a": 1, "b": 2}, callbacks=[first]).run(Episodes, episode=1)
    Session(CONFIG, params={"a": 1, "b": 2}, callbacks=[first]).run(Episodes, True, 1, 0, {"b": 20}, [second])
    assert (first.scores, second.scores) == ([3], [21])


def test_a_trainer_may_write_its_own_train():
    class Own(Trainer):
        def train(self, episodes, callbacks=None, ckpt_path=None):
            self.msrl.progress.episodes = episodes

    session = Session(CONFIG)
    session.run(Own, episode=4)
    assert session.msrl.progress.episodes == 4


def test_a_compiled_episode_is_refused_with_the_methods_to_change():
    class Compiled(Episodes):
        @ms.jit
        def fill(self):
            return self.msrl.collect_environment.reset()

        @ms.jit
        def square(self, x):
            return x * x

        @ms.jit
        def train_one_episode(self):
            return self.fill()

    with pytest.raises(InputError, match=r"on fill, train_one_episode, .* Remove the decorator"):
        Session(CONFIG).run(Compiled, episode=1)


def test_actors_that_share_no_environment_get_a_list_with_different_seeds():
    actor = {"number": 3, "type": Role, "share_env": False}
    session = Session(CONFIG | {"actor": actor, "collect_environment": {"type": Still, "seed": 5}})
    session.run(Episodes, episode=1)
    envs = session.msrl.actors[0].params["collect_environment"]
    assert [(env.params["seed"], env.closed) for env in envs] == [(5, True), (1005, True), (2005, True)]


@pytest.mark.parametrize("copies", [{}, {"number": 2}, {"number": 2, "num_parallel": 2}])
def test_wrappers_are_outermost_first_and_params_may_be_nested_by_class_name(copies):
    class Tenfold(Wrapper):  # Local, so that it is sent to the workers whole.
        def __init__(self, env_creator, plus=0):
            super().__init__(env_creator)
            self.plus = plus

        def _step(self, action):
            state, reward, done = self.environment.step(action)
            return state, 10 * reward + self.plus, done

    class Negated(Wrapper):
        def _step(self, action):
            state, reward, done = self.environment.step(action)
            return state, -reward, done

    params = {"GymEnvironment": {"name": "CartPole-v1"}, "Tenfold": {"plus": 3}}
    section = {"type": GymEnvironment, "wrappers": [Negated, Tenfold], "params": params, **copies}
    before = copy.deepcopy(section)
    with closing(MSRL(CONFIG | {"collect_environment": section})) as msrl:
        env = msrl.collect_environment
        env.reset()
        _, reward, _ = env.step([0, 1] if copies else 0)
    assert np.all(reward == -13)
    assert (env.observation_space.shape, env.config["episode_limit"]) == ((4,), 500)
    assert section == before


def test_a_wrapper_keeps_its_own_space_and_closes_what_it_wraps():
    class Bounded(Wrapper):
        @property
        def reward_space(self):
            return Space((), np.float32, 0, 100)

    env = Bounded(lambda: Still({}))
    env.close()
    assert (env.reward_space.high, env.action_space, env.environment.closed) == (100, Still.action_space, True)


def test_a_class_is_not_taken_for_the_name_of_a_task():
    assert set(MSRL(CONFIG).collect_environment.params) == {"seed"}


def test_the_forwarders_reach_the_actor_and_the_buffer():
    class Echo(Role):
        def get_action(self, phase, params):
            return phase, params

    section = {"type": ReplayBuffer, "capacity": 2, "sample_size": 3, "data_shape": [(1,)], "data_type": [ms.int32]}
    msrl = MSRL(CONFIG | {"actor": {"type": Echo}, "replay_buffer": section})
    assert msrl.agent_get_action(4, "state") == (4, "state")
    msrl.replay_buffer_insert([ms.Tensor([7], ms.int32)])
    assert msrl.replay_buffer_sample()[0].tolist() == msrl.sample_buffer()[0].tolist() == [[7]] * 3
    assert msrl.get_replay_buffer_elements()[0].tolist() == [[7], [0]] and not msrl.replay_buffer_full()
    assert msrl.replay_buffer_reset() and msrl.get_replay_buffer().size() == 0
    assert MSRL(CONFIG).get_replay_buffer() is None


def test_the_references_own_classes_can_be_a_sections_type():
    tag = {"number": 1, "type": MsEnvironment, "params": {"name": "Tag", "environment_num": 3, "predator_num": 1}}
    layout = {"capacity": 4, "data_shape": [(1,)], "data_type": [ms.int32]}
    buffer = {"type": PriorityReplayBuffer, "params": {"alpha": 0.3}, **layout}
    with closing(MSRL(CONFIG | {"collect_environment": tag, "replay_buffer": buffer})) as msrl:
        assert (msrl.collect_environment.reset().shape, msrl.buffers.alpha) == ((3, 2, 9), 0.3)


def test_a_buffer_of_any_class_is_built_with_keywords():
    section = {"type": dict, "number": 2, "capacity": 5, "data_shape": [(1,)], "data_type": [ms.int32]}
    msrl = MSRL(CONFIG | {"replay_buffer": {"multi_type_replaybuffer": True, "local": section}})
    assert msrl.buffers == {"local": [{"sample_size": 1, "capacity": 5, "shapes": [(1,)], "types": [ms.int32]}] * 2}
    with pytest.raises(InputError, match="no single replay buffer"):
        msrl.get_replay_buffer_elements()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"agent": {"type": Agent}, "actor": {"type": Role, "number": 2}}, "Each agent has one actor"),
        ({"actor": {"type": Role, "policies": "weights"}}, "Give a list"),
        ({"actor": {"type": Role, "params": [1]}}, "Give a dict"),
        ({"eval_environment": {"type": Still, "seed": [1, 1001]}}, "Give one number"),
        ({"eval_environment": {"type": Still, "number": 2}}, "(params, env_id=0)"),
        ({"eval_environment": {"type": Still, "wrappers": Wrapper}}, "Give a list of classes"),
        ({"eval_environment": {"type": "CartPole-v1", "wrappers": [Wrapper]}}, "that has single copies"),
        ({"eval_environment": {"type": GymEnvironment, "params": {"GymEnv": {"name": "CartPole-v1"}}}}, "a `name`"),
    ],
)
def test_a_mistake_is_named(change, message):
    with pytest.raises(InputError, match=re.escape(message)):
        MSRL(CONFIG | change)

"""A user's own losses, buffers, networks and bonuses, given as settings."""

import collections

import numpy as np
import pytest
from mindspore import Parameter, Tensor, nn, ops

import msrl_core
from msrl_algos_ac.on_policy.algorithms import PPO
from msrl_algos_ac.on_policy.losses import PPOLoss
from msrl_algos_common.bonuses.base import Bonus, CountingBonus
from msrl_algos_common.off_policy import ReplayLearner
from msrl_algos_common.updates import Descent, Update
from msrl_algos_dqn.algorithm import DQN
from msrl_algos_dqn.learner import QLoss
from msrl_core.core import Buffer
from msrl_core.discovery import installed_registry
from msrl_core.environment import Space, Spaces, Step
from msrl_core.testing import tasks
from msrl_core.testing.algorithm import StopAt
from msrl_runs.config.layers import overlay, read_layers
from msrl_runs.config.run import find_preset, upgraded

EAGER = {"engine": "eager"}  # for a few calls, which take less time than compiling them


def train(out, algorithm, env, steps, *callbacks, **more):
    config = {"algorithm": {"hidden": [8], **algorithm}, "env": env, "steps": steps, "eval.every": 0, **more}
    return msrl_core.train(config, out=out, callbacks=callbacks, progress=False)


class Clock(tasks.Match):
    """Shows the time, and pays it too."""

    observation_space = Space(1, np.float32)

    def show(self, cue):
        return np.float32([self.time])

    def reward(self, action):
        return float(self.time)


class Reading(PPOLoss):
    reads = (*PPOLoss.reads, "reward", "next_observation")
    terms = (*PPOLoss.terms, "least_step", "greatest_step", "reward_error")

    def construct(self, seen, mask, choice, log_prob, advantage, target, share, clip, reward, following):
        terms = super().construct(seen, mask, choice, log_prob, advantage, target, share, clip)
        step = following[0] - seen[0]
        return terms + (step.min(), step.max(), ops.abs(reward - seen[0][:, 0]).max())  # noqa: RUF005


def test_a_rollouts_loss_reads_each_steps_reward_and_next_observation(tmp_path):
    algorithm = {"type": "ppo", "loss": Reading, "rollout": 7, "epochs": 1, "normalize_rewards": False}
    metrics = train(tmp_path, algorithm, {"type": Clock, "number": 3}, 63).metrics
    assert [set(metrics[name][:, 1]) for name in Reading.terms[-3:]] == [{1}, {1}, {0}]


class MeanReward(QLoss):
    terms = (*QLoss.terms, "estimate")

    def __init__(self, model, config):
        super().__init__(model, config)
        self.estimate = Parameter(Tensor(np.zeros(1, np.float32)))

    def construct(self, seen, choice, reward, discount, following, mask, weight):
        loss, errors, q_value = super().construct(seen, choice, reward, discount, following, mask, weight)
        return loss + ops.square(self.estimate - reward).mean(), errors, q_value, self.estimate.sum()


class Paying(Buffer):
    """Replays only the steps that had this reward."""

    def __init__(self, *layout, seed=None, reward=0):
        super().__init__(*layout, seed=seed)
        self.reward = reward

    def draw(self):
        self.indices[...] = np.flatnonzero(self.storage[2][: self.size()] == self.reward)[-1]


def test_dqn_takes_a_loss_with_parameters_and_a_buffer_with_arguments(tmp_path):
    algorithm = {"type": "dqn", "loss": MeanReward, "buffer": {"type": Paying, "reward": 3}, "learning_starts": 8}
    algorithm |= {"normalize_rewards": False, "optimizer": "sgd", "learning_rate": 0.02, "layer_norm": True}
    run = train(tmp_path, algorithm | {"activation": "SiLU", "gamma": 0}, Clock, 3000)
    assert run.metrics["estimate"][-1, 1] == pytest.approx(3, abs=0.01) and run.summary["engine"] == "cpu"


class Product(nn.Cell):
    def __init__(self, space, action_space):
        super().__init__()
        self.layer = nn.Dense(1, 3)
        assert action_space.shape == (1,)

    def construct(self, cue, action):
        return ops.concat((cue, cue * action, action * action, self.layer(action)), 1)


def test_a_critics_network_may_see_the_action(tmp_path):
    """With no hidden layer, only the network's own products of cue and action can rank the actions."""
    algorithm = {"type": "sac", "critic_network": Product, "hidden": [], "gamma": 0, "temperature": 0.05}
    algorithm |= {"batch_size": 32, "learning_starts": 200, "learning_rate": 1e-2}
    agent = msrl_core.load(train(tmp_path, algorithm, tasks.Aim, 3000), {"algorithm.critic_network": Product} | EAGER)
    np.testing.assert_allclose(agent.predict(np.arange(3, dtype=np.int32)).ravel(), [3, 4, 5], atol=0.3)


class Corridor(tasks.Task):
    """Only 12 steps to the right in a row earn anything, and a step to the left goes back to the start."""

    observation_space, action_space = Space((), np.int32, 0, 13), Space((), np.int32, 0, 3)

    def reset(self):
        self._counts[...] = 0
        return np.int32(0)

    def step(self, action):
        self._counts[...] = self.cue + 1 if action == 2 else 0, self.time + 1
        return Step(np.int32(self.cue), float(self.cue == 12), self.cue == 12, self.time == 20)


def test_ppo_finds_a_sparse_reward_only_with_a_bonus_and_resumes_exactly(tmp_path):
    algorithm = {"type": "ppo", "hidden": [32], "rollout": 32, "epochs": 4, "learning_rate": 2e-3}
    assert not train(tmp_path / "plain", algorithm, Corridor, 30_000).episodes["return"].any()
    run = train(tmp_path / "straight", algorithm | {"bonus": "rnd"}, Corridor, 30_000)
    assert msrl_core.evaluate(run, {"env": Corridor}).mean_return == 1 and run.summary["engine"] == "cpu"
    resumed = train(tmp_path / "resumed", algorithm | {"bonus": "rnd"}, Corridor, 30_000, StopAt(15_000))
    msrl_core.resume(resumed, {"env": Corridor}, progress=False)
    np.testing.assert_equal(*(each.checkpoints.find("last").read("policy") for each in (resumed, run)))


class ForAction(Bonus):
    def __init__(self, model, action):
        super().__init__(model)
        self.action = action

    def construct(self, observation, choice, next_observation):
        return 1000 * (choice[:, 0] == self.action).astype(observation[0].dtype)


@pytest.mark.parametrize(
    "algorithm", [{"type": "a2c"}, {"type": "dqn", "learning_starts": 100, "epsilon": 1.0}], ids=["a2c", "dqn"]
)
def test_a_bonus_in_any_units_steers_a_task_whose_actions_earn_the_same(tmp_path, algorithm):
    algorithm = algorithm | {"bonus": {"type": ForAction, "action": 1, "scale": 2}, "learning_rate": 1e-2, "gamma": 0.5}
    agent = msrl_core.load(train(tmp_path, algorithm, Clock, 4000), EAGER)
    assert agent.predict(np.float32([[0], [1], [2], [3]])).tolist() == [6] * 4


class Visits(CountingBonus):
    def __init__(self, model):
        super().__init__(model)
        self.counts = collections.Counter()

    def visit(self, observation, choice, next_observation):
        self.counts.update(times := next_observation[0][:, 0].tolist())
        COUNTS[:] = sorted(self.counts.items())
        return [self.counts[time] ** -0.5 for time in times]


COUNTS = []


def test_a_counting_bonus_sees_each_step_once_and_its_counts_survive_a_resume(tmp_path):
    run = train(tmp_path, {"type": "a2c", "bonus": Visits, "rollout": 5}, {"type": Clock, "number": 2}, 160, StopAt(36))
    msrl_core.resume(run, {"env.type": Clock, "algorithm.bonus": Visits}, progress=False)
    assert COUNTS == [(1, 40), (2, 40), (3, 40), (4, 40)] and run.summary["engine"] == "cpu"


class Swapped(Reading):
    reads = (*PPOLoss.reads, "next_observation", "reward")


class Sampling(Buffer):
    def sample(self):
        return super().sample()


class Filtering(Paying):
    def insert(self, exp):
        return super().insert(exp)


def test_a_priority_buffer_that_is_named_gets_the_priority_settings():
    recipe = DQN(DQN.Config(buffer="priority", priority_alpha=0.1))
    section = recipe.expand(Spaces(Clock.observation_space, Clock.action_space), 1)["replay_buffer"]
    assert section["params"] == {"alpha": 0.1}


def test_init_from_keeps_the_activation_that_the_weights_were_trained_with():
    recipe = DQN(DQN.Config())
    recipe.start_from({"activation": "gelu"})
    assert recipe.config.activation == "gelu"


def test_a_stored_run_keeps_the_defaults_of_settings_that_it_lacks_and_a_preset_now_has():
    stored = {"algorithm": {"type": "ppo", "network": None}, "env": {"type": "MiniGrid-DoorKey-8x8-v0"}}
    preset = find_preset(PPO, stored["env"]["type"])
    assert preset["algorithm"]["share_encoder"]
    assert not overlay(preset, upgraded(stored, installed_registry()))["algorithm"]["share_encoder"]


class ByHand(ReplayLearner):
    def __init__(self, params):
        super().__init__(params)
        self.descent = Descent(self.model.online.trainable_params(), 0)

    def bind(self, batch):
        self.update = self.engine.bind(Update(QLoss(self.model, self.config), self.descent), self.rate, *batch).run


class HandMade(DQN):
    learner = ByHand


@pytest.mark.parametrize(
    ("algorithm", "reason"),
    [
        ({"type": HandMade, "optimizer": "sgd", "learning_starts": 8}, "ByHand would ignore it"),
        ({"type": "dqn", "activation": "gleu"}, "gelu"),
        ({"type": "dqn", "buffer": {"type": Paying, "rewrad": 1}}, "reward"),
        ({"type": "dqn", "buffer": Paying, "prioritized": True}, "subclass of PriorityReplayBuffer"),
        ({"type": "ppo", "buffer": "uniform"}, "subclass of RolloutBuffer"),
        ({"type": "ppo", "loss": MeanReward}, "subclass of PPOLoss"),
        ({"type": "ppo", "critic_network": Product}, "sees only observations"),
        ({"type": "ppo", "critic_network": Product, "share_encoder": True}, "Unset critic_network"),
        ({"type": "ppo", "bonus": {"type": "rnd", "scale": -1}}, "algorithm.bonus.scale"),
        ({"type": "ppo", "loss": Swapped}, "Make the two agree"),
        ({"type": "dqn", "buffer": Sampling}, "has no `draw`"),
        ({"type": "dqn", "buffer": Filtering}, "write `writer`"),
        ({"type": "dqn", "bonus": Visits}, "counts each step once"),
        ({"type": "dqn", "memory": 8, "sequence": 7}, "must divide batch_size"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(tmp_path, algorithm, reason):
    with pytest.raises(msrl_core.InputError, match=reason):
        train(tmp_path, algorithm, tasks.Match, 100)


def test_a_component_is_named_and_given_arguments_in_any_order_and_layer():
    name, argument = "algorithm.optimizer=sgd", "algorithm.optimizer.momentum=0.9"
    layered = read_layers({"algorithm": {"optimizer": "sgd"}}, argument)
    for table in (read_layers({}, [name, argument]), read_layers({}, [argument, name]), layered):
        assert table == {"algorithm": {"optimizer": {"type": "sgd", "momentum": 0.9}}}

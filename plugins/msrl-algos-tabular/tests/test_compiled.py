"""Training through an environment's compiled step, against training one step at a time."""

import numpy as np
import pytest

import msrl_core
from msrl_algos_tabular.roles import TableActor, TableLearner
from msrl_core.environment import CompiledStep
from msrl_core.utils.callback import Callback

grid = pytest.importorskip("msrl_envs_classic.grid")


class Log(Callback):
    def __init__(self):
        self.seen = []

    def episode_end(self, params):
        self.seen.append(params.episode)

    def iteration_end(self, params):
        self.seen.append((params.total_steps, params.updates, params.loss))

    def log(self, params):
        self.seen.append({name: value for name, value in params.metrics.items() if name != "steps_per_second"})

    def end(self, params):
        self.seen.append(params.trainer.snapshot())


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Return all that a run reports and saves, or its error."""

    def train(config, compiled):
        log = Log()
        with monkeypatch.context() as patch:
            if compiled:
                patch.setattr(TableActor, "act", None)
            else:
                patch.setattr(CompiledStep, "of", lambda env: None)
            config = {"seed": 0, "preset": False, "eval": {"every": 0}, **config}
            try:
                msrl_core.train(config, out=tmp_path / str(compiled), callbacks=[log], progress=False)
            except msrl_core.TrainingError as error:
                return str(error)
        return log.seen

    return train


@pytest.mark.parametrize(
    ("name", "copies", "budget"),
    [
        ("q-learning", 1, {"steps": 1500}),
        ("sarsa", 1, {"episodes": 200}),
        ("q-learning", 7, {"episodes": 200}),
        ("sarsa", 7, {"steps": 1500, "checkpoint": {"every": 600}}),
    ],
)
def test_both_ways_give_the_same_run_to_the_bit(train, name, copies, budget):
    schedules = {"learning_rate": {"start": 0.5}, "epsilon": {"start": 1, "end": 0.2, "fraction": 0.7}}
    config = {
        "algorithm": {"type": name, "initial_value": 0.5, **schedules},
        "env": {"type": "FrozenLake-v1", "number": copies, "max_episode_steps": 8},
        **budget,
    }
    fast = train(config, compiled=True)
    assert len(fast) > 200
    np.testing.assert_equal(fast, train(config, compiled=False))


def spoil_reward(walker, action, world, rng):
    return 0, np.nan if rng.random() < 0.05 else 0.0, False


def spoil_observation(walker, action, world, rng):
    return 10**9 if rng.random() < 0.05 else 0, 0.0, False


class BadReward(grid.FrozenLake):
    dynamics = grid.FrozenLake.dynamics._replace(step=spoil_reward)


class BadObservation(grid.FrozenLake):
    dynamics = grid.FrozenLake.dynamics._replace(step=spoil_observation)


@pytest.mark.parametrize(("env", "message"), [(BadReward, "gave the reward nan"), (BadObservation, "outside Space")])
def test_both_ways_stop_at_a_bad_number_with_one_error(train, env, message):
    config = {"algorithm": "sarsa", "env": {"type": env, "number": 2}, "steps": 500}
    error = train(config, compiled=True)
    assert message in error and error == train(config, compiled=False)


def test_a_subclass_of_the_learner_sees_every_step(tmp_path, monkeypatch):
    class Counting(TableLearner):
        def learn(self, experience):
            calls.append(1)
            return super().learn(experience)

    calls = []
    monkeypatch.setattr("msrl_algos_tabular.roles.TableLearner", Counting)
    monkeypatch.chdir(tmp_path)
    msrl_core.train({"algorithm": "sarsa", "env": "FrozenLake-v1", "steps": 50, "eval": {"every": 0}}, progress=False)
    assert len(calls) == 50


def test_a_twin_whose_advance_was_replaced_offers_no_step():
    env = grid.FrozenLake()
    assert CompiledStep.of(env)
    env.advance = lambda: None
    assert CompiledStep.of(env) is None

"""Each symptom on a run that is made to fail so, and silence on runs that look odd but are healthy."""

import gymnasium
import pytest

import msrl_core
from msrl_core.cli import main
from msrl_core.utils.callback import Callback
from msrl_runs.diagnosis import diagnose


class Bandit(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(4)

    def __init__(self, pay=1.0, noise=0.0):
        self.pay, self.noise = pay, noise

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, self.pay * (action == 3) + self.noise * self.np_random.normal(), True, False, {}


class FullThrottle(Bandit):
    """The best action is the upper bound, always."""

    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def step(self, action):
        return 0, float(action[0]), True, False, {}


class Forget(Callback):
    """Halfway through, makes the table shun the one action that pays."""

    def begin(self, params):
        params.progress.pause_every(10)

    def iteration_begin(self, params):
        if params.progress.done >= 0.5:
            params.trainer.msrl.policy_and_network.values[:, 3] = -100


@pytest.fixture
def train(tmp_path):
    def train(algorithm, env, steps, overrides=(), callbacks=(), **settings):
        config = {"algorithm": {"type": algorithm, **settings}, "env": env, "steps": steps, "preset": False}
        return msrl_core.train(config, overrides, out=tmp_path / "run", callbacks=callbacks, progress=False)

    return train


def names(run):
    return [symptom.name for symptom in diagnose(run)]


def test_no_reward_ends_the_run_and_is_repeated_by_the_command(train, caplog, capsys):
    run = train("q-learning", Bandit, 200, {"env.kwargs.pay": 0})
    assert names(run) == ["no reward signal"]
    assert "all 200 training episodes returned 0" in caplog.text and "docs/diagnosis.md" in caplog.text
    assert "algorithm.bonus" not in caplog.text  # a table has none
    with pytest.raises(SystemExit, match="0"):
        main(["diagnose", str(run.path)])
    assert "No reward signal" in capsys.readouterr().out


def test_an_early_peak(train):
    [symptom] = diagnose(train("q-learning", Bandit, 1000, callbacks=[Forget()]))
    assert symptom.name == "early peak" and "reached 1 at" in symptom.evidence and "near 0." in symptom.evidence


def test_a_huge_learning_rate_gives_its_cause_before_its_effect(train):
    assert names(train("ppo", "CartPole-v1", 10_000, learning_rate=0.3))[:2] == ["updates too large", "entropy gone"]


@pytest.mark.slow
def test_values_diverging(train):
    run = train("dqn", "CartPole-v1", 5000, gamma=1.0, target_every=1, double=False, learning_rate=0.01)
    assert "values diverging" in names(run)


@pytest.mark.slow
def test_actions_stuck_at_a_bound(train):
    run = train("ddpg", "Pendulum-v1", 8000, learning_rate=0.1, hidden=[32, 32], batch_size=64, learning_starts=600)
    assert "actions stuck at a bound" in names(run)


@pytest.mark.parametrize("seed", range(4))
def test_noisy_returns_are_no_symptom(train, seed, caplog):
    assert names(train("q-learning", Bandit, 1000, {"env.kwargs.noise": 3, "seed": seed})) == []
    assert "went badly" not in caplog.text


def test_a_task_that_a_curriculum_makes_harder_has_no_early_peak(train):
    falling = {"env.curriculum.pay": {"start": 10, "end": 0.1, "fraction": 0.7}, "eval.every": 0}
    assert names(train("q-learning", Bandit, 1000, falling)) == []


@pytest.mark.slow
@pytest.mark.parametrize(("env", "odd"), [(Bandit, "entropy"), (FullThrottle, "action_bias")])
def test_a_solved_task_may_have_no_entropy_or_stay_at_a_bound(train, env, odd):
    run = train("ppo", env, 20_000, learning_rate=0.003)
    assert run.metrics[odd][-1, 1] == pytest.approx(int(odd == "action_bias"), abs=0.02) and names(run) == []

import os
import signal

import numpy as np
import pytest

import msrl_core
from msrl_core import InputError, TrainingError
from msrl_core.environment import Step
from msrl_core.testing import StopAt
from msrl_core.testing.tasks import MaskedMatch, Match
from msrl_core.utils.callback import Callback

CONFIG = {"algorithm": {"type": "q-learning", "epsilon": 0.5}, "env": Match, "steps": 1000, "eval": {"every": 0}}


def train(out, *callbacks, **overrides):
    return msrl_core.train(CONFIG, overrides, out=out, callbacks=callbacks, progress=False)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_the_run_goes_on_exactly(tmp_path, number):
    class Signalled(Match):
        steps = 0

        def step(self, action):
            Signalled.steps += 1
            if Signalled.steps == 333:
                os.kill(os.getpid(), number)
            return super().step(action)

    handler = signal.getsignal(number)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "a", env=Signalled)
    assert (msrl_core.Run(tmp_path / "a").summary["steps"], signal.getsignal(number)) == (333, handler)
    resumed = msrl_core.resume(tmp_path / "a", {"env": Signalled}, progress=False)
    np.testing.assert_equal(resumed.episodes, train(tmp_path / "b").episodes)


def test_after_a_crash_the_logs_are_cut_back_to_the_checkpoint(tmp_path):
    class Crash(Callback):
        def episode_end(self, params):
            assert params.episode.step < 780

    with pytest.raises(AssertionError):
        train(tmp_path / "a", Crash(), checkpoint={"every": 100})
    resumed = msrl_core.resume(tmp_path / "a", progress=False)
    np.testing.assert_equal(resumed.episodes, train(tmp_path / "b").episodes)
    assert [checkpoint.manifest["steps"] for checkpoint in resumed.checkpoints.all("step")] == [
        600,
        700,
        800,
        900,
        1000,
    ]


class Forgetful(MaskedMatch):
    restorable = False


@pytest.mark.parametrize("algorithm", ["sarsa", "dqn", "ppo"])
def test_an_environment_that_cannot_be_restored_begins_new_episodes(tmp_path, capsys, algorithm):
    config = {"algorithm": algorithm, "env": {"type": Forgetful, "number": 1}, "steps": 1200, "eval": {"every": 0}}
    run = msrl_core.train(config, out=tmp_path, callbacks=[StopAt(1102)], progress=False)
    msrl_core.resume(run, progress=False)
    assert "begins a new episode" in capsys.readouterr().err
    assert run.episodes["step"].tolist() == [*range(4, 1101, 4), *range(1106, 1200, 4)]


def test_a_higher_total_revives_a_spent_rate_but_not_exploration(tmp_path, capsys):
    schedules = {"learning_rate": {"start": 0.4}, "epsilon": {"start": 1, "end": 0.1, "fraction": 0.9}}
    run = train(tmp_path, algorithm=schedules)
    msrl_core.resume(run, ["steps=4000", "checkpoint.every=10"], callbacks=[StopAt(1010)], progress=False)
    assert "learning_rate now spans the new total, so it continues from 0.3, not 0." in capsys.readouterr().err
    assert run.metrics["epsilon"][-1].tolist() == [1010, 0.1]
    assert run.metrics["learning_rate"][-1, 1] == pytest.approx(0.4 * (1 - 1010 / 4000))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [([], "1,000 steps already"), (["episodes=9"], "in steps"), (["steps=2000", "algorithm.gamma=0.5"], "init_from")],
)
def test_resuming_refuses_what_would_not_be_the_same_run(tmp_path, overrides, message):
    run = train(tmp_path)
    before = run.config
    with pytest.raises(InputError, match=message):
        msrl_core.resume(run, overrides)
    assert run.config == before


def test_a_run_in_progress_cannot_be_resumed(tmp_path):
    class Intruder(Callback):
        def iteration_end(self, params):
            msrl_core.resume(params.directory)

    with pytest.raises(InputError, match="Another process"):
        train(tmp_path, Intruder())


def test_a_reward_that_is_not_finite_stops_the_run_and_saves_the_steps_before_it(tmp_path):
    class Overflowing(Match):
        rewards = iter([0.0] * 250 + [np.inf])

        def reward(self, action):
            return next(self.rewards)

    with pytest.raises(TrainingError, match="reward inf at step 251"):
        train(tmp_path, env=Overflowing, checkpoint={"every": 100})
    assert msrl_core.Run(tmp_path).checkpoints.find("last").manifest["steps"] == 250


class Uneven(Match):
    """Copy 0 has episodes of 1 step, and copy 1 of 9."""

    def step(self, action):
        return Step(super().step(action).state, 1.0, self.time == 1 + 8 * self._env_id)


def test_evaluation_does_not_favour_short_episodes(tmp_path):
    run = train(tmp_path, env={"type": Uneven, "number": 2})
    assert msrl_core.evaluate(run, episodes=5).returns == [1, 9, 1, 9, 1]


def test_evaluating_during_training_does_not_change_it(tmp_path):
    evaluated = train(tmp_path / "a", eval={"every": 70})
    np.testing.assert_equal(evaluated.episodes, train(tmp_path / "b").episodes)
    assert evaluated.summary["best"] == {"steps": 1000, "metric": "mean_return", "score": 4}


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    run = train(tmp_path_factory.mktemp("run"), env=MaskedMatch)
    (run.checkpoints.find("last").path / "training.safetensors").unlink()
    return msrl_core.load(run, {"env": "never:imported"})


def test_predict_takes_one_observation_or_any_batch(agent):
    assert agent.predict(1, [1, 1, 1]) == 6 and agent.predict(1, [0, 0, 1]) == 7
    for size in (1, 2, 5, 600):
        cues = np.arange(size) % 3
        assert agent.predict(cues, np.ones((size, 3))).tolist() == (cues + 5).tolist()
    assert set(agent.predict([0] * 200, [[1, 1, 0]] * 200, deterministic=False)) == {5, 6}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((1,), "trained with action masks"),
        ((1, [0, 0, 0]), "allows no action"),
        ((1, [1, 1]), "mask has shape"),
        ((3, [1, 1, 1]), "outside"),
        ((0.5, [1, 1, 1]), "outside"),
        ((np.nan, [1, 1, 1]), "finite"),
        (([[1]], [1, 1, 1]), "observation has shape"),
        ((1, [1, 1, 1], [0.0]), "no memory"),
    ],
)
def test_predict_explains_bad_input(agent, arguments, message):
    with pytest.raises(InputError, match=message):
        agent.predict(*arguments)

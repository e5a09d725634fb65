"""The contract of an algorithm, as tests."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pytest

import msrl_core
from msrl_core.errors import InputError
from msrl_core.run import Run
from msrl_core.testing import tasks
from msrl_core.utils.callback import Callback, CallbackParam

_CUES = np.arange(3, dtype=np.int32)
_LEGAL = np.arange(3) != (_CUES[:, None] + 1) % 3


class StopAt(Callback):
    """Stops training at exactly this step, as a signal could."""

    def __init__(self, steps: int) -> None:
        self.steps = steps

    def begin(self, params: CallbackParam) -> None:
        params.progress.pause_every(self.steps)

    def iteration_end(self, params: CallbackParam) -> None:
        if params.total_steps >= self.steps:
            params.stop()


class _Suite:
    config: ClassVar[Mapping[str, Any]]
    any_units = True

    @classmethod
    def task(cls) -> type[tasks.Task]:
        """Return the task with a known best action for each cue."""
        raise NotImplementedError

    @classmethod
    def train(cls, out: Path, overrides: Mapping[str, Any] | None = None, *callbacks: Callback) -> Run:
        """Train on `task`, or on the `env` in `overrides`."""
        changes = {"env": cls.task(), "eval.every": 0, **(overrides or {})}
        return msrl_core.train(cls.config, changes, out=out, callbacks=callbacks, progress=False)

    @pytest.fixture(scope="class")
    @classmethod
    def run(cls, tmp_path_factory: pytest.TempPathFactory) -> Run:
        """A finished run, which the tests share."""
        return cls.train(tmp_path_factory.mktemp("run"))

    def test_counts_its_steps_and_episodes(self, run: Run) -> None:
        summary, episodes, copies = run.summary, run.episodes, run.config["env"]["number"]
        assert 0 <= summary["steps"] - run.config["steps"] < copies and summary["updates"] > 0
        assert set(episodes["length"]) == {4}
        assert len(episodes["length"]) == summary["episodes"] == summary["steps"] // (4 * copies) * copies

    def test_a_run_stopped_and_resumed_equals_a_straight_one(self, run: Run, tmp_path: Path) -> None:
        resumed = self.train(tmp_path, None, StopAt(run.summary["steps"] // 2 + 9))
        assert resumed.summary["steps"] < run.summary["steps"]
        msrl_core.resume(resumed, {"env": self.task()}, progress=False)
        policy, expected = (each.checkpoints.find("last").read("policy") for each in (resumed, run))
        np.testing.assert_equal(policy, expected)
        np.testing.assert_equal(resumed.episodes, run.episodes)


class AlgorithmSuite(_Suite):
    """Conformance tests for an algorithm. Subclass it under a name that begins with `Test`, and set `config`.

    Attributes:
        config: A config without an `env` type that learns a toy task within its `steps`.
        continuous: Whether to check it with continuous actions rather than discrete ones.
        mixed: Whether to check it with a Dict of both, and masks.
        masks: Whether it is to obey action masks.
        has_values: Whether its agent has `value`.
        any_units: Whether it is to learn whatever the units of observations and rewards.
    """

    continuous = False
    mixed = False
    masks = True
    has_values = True

    @classmethod
    def task(cls) -> type[tasks.Task]:
        if cls.mixed:
            return tasks.MatchAndAim
        return tasks.Aim if cls.continuous else tasks.MaskedMatch if cls.masks else tasks.Match

    def test_learns_the_best_action_in_the_environments_units(self, run: Run) -> None:
        agent = msrl_core.load(run)
        actions = agent.predict(_CUES, agent.spaces.mask and _LEGAL)
        actions = actions[0] if agent.memory_size else actions
        first = [5, 3] if self.mixed else [3] if self.continuous else [5]
        np.testing.assert_allclose(agent.spaces.action.pack(actions).reshape(3, -1), _CUES[:, None] + first, atol=0.3)

    def test_bootstraps_through_a_time_limit(self, tmp_path: Path) -> None:
        """Taking the limit for the task's end would give values of 2.7 or less, not 5."""
        if not self.has_values:
            pytest.skip("has_values is off")
        task = tasks.ContinuousEndless if self.continuous else tasks.MaskedEndless if self.masks else tasks.Endless
        agent = msrl_core.load(self.train(tmp_path, {"env": task, "algorithm.gamma": 0.8}))
        np.testing.assert_allclose(agent.value(_CUES, agent.spaces.mask and _LEGAL), 5, atol=0.6)

    def test_learns_whatever_the_units(self, tmp_path: Path) -> None:
        """Observations are near 1e5 and 1e-6, and rewards are tiny, yet a thousand times their range from zero."""
        if not self.any_units:
            pytest.skip("any_units is off")
        plain = tasks.Aim if self.continuous else tasks.Match
        try:
            run = self.train(tmp_path, {"env": (task := tasks.in_odd_units(plain)), "algorithm.gamma": 0.5})
        except InputError:  # like a table, it takes only categories
            run = self.train(tmp_path, {"env": (task := tasks.in_odd_units(plain, False)), "algorithm.gamma": 0.5})
        agent, seen = msrl_core.load(run), [task({}).show(cue) for cue in range(3)]
        actions = [agent.predict(each)[0] if agent.memory_size else agent.predict(each) for each in seen]
        np.testing.assert_allclose(np.ravel(actions), np.arange(3) + (3 if self.continuous else 5), atol=0.3)
        if self.has_values:
            values = np.array([agent.value(each) for each in seen]) / tasks.REWARD_UNIT
            np.testing.assert_allclose(values, 2 * (tasks.REWARD_FLOOR + 1), atol=1)


class TeamAlgorithmSuite(_Suite):
    """Conformance tests for a multi-agent algorithm, like `AlgorithmSuite`. Set `config`, and maybe `any_units`."""

    @classmethod
    def task(cls) -> type[tasks.Task]:
        return tasks.TeamMatch

    def test_each_agent_learns_its_own_best_action(self, run: Run) -> None:
        agent, cues = msrl_core.load(run), np.arange(3)[:, None]
        actions = agent.predict(np.tile(cues, 2), np.arange(3) != (cues[..., None] + [[1], [2]]) % 3)
        assert (actions[0] if agent.memory_size else actions).tolist() == [[0, 1], [1, 2], [2, 0]]
        assert msrl_core.evaluate(run).mean_return == 4

    def test_learns_whatever_the_units(self, tmp_path: Path) -> None:
        """As in `AlgorithmSuite`. The observations side by side are the global state, so it has odd units too."""
        if not self.any_units:
            pytest.skip("any_units is off")
        task = tasks.in_odd_units(tasks.TeamMatch)
        score = msrl_core.evaluate(self.train(tmp_path, {"env": task}), {"env": task}).mean_return
        assert score / tasks.REWARD_UNIT - 4 * tasks.REWARD_FLOOR == pytest.approx(4, abs=0.01)

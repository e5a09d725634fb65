"""The contract of an algorithm, as tests."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pytest

import msrl_core
from msrl_core import Run
from msrl_core.testing import tasks
from msrl_core.utils.callback import Callback, CallbackParam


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
        resumed = self.train(tmp_path, None, StopAt(run.config["steps"] // 2 + 9))
        assert resumed.summary["steps"] < run.summary["steps"]
        msrl_core.resume(resumed, {"env": self.task()}, progress=False)
        np.testing.assert_equal(
            resumed.checkpoints.find("last").read("policy"), run.checkpoints.find("last").read("policy")
        )
        np.testing.assert_equal(resumed.episodes, run.episodes)


class AlgorithmSuite(_Suite):
    """Subclass it under a name that begins with `Test`, and set `config`.

    Attributes:
        config: A config without an `env` type that learns a toy task within its `steps`.
        continuous: Whether to check it with continuous actions rather than discrete ones.
        masks: Whether it is to obey action masks.
    """

    continuous = False
    masks = True

    @classmethod
    def task(cls) -> type[tasks.Task]:
        return tasks.Aim if cls.continuous else tasks.MaskedMatch if cls.masks else tasks.Match

    def test_learns_the_best_action_in_the_environments_units(self, run: Run) -> None:
        cues, agent = np.arange(3, dtype=np.int32), msrl_core.load(run)
        actions = agent.predict(cues, agent.spaces.mask and cues != (cues[:, None] + 1) % 3)
        actions = actions[0] if agent.memory_size else actions
        np.testing.assert_allclose(actions.reshape(3), cues + (3 if self.continuous else 5), atol=0.3)

    def test_bootstraps_through_a_time_limit(self, tmp_path: Path) -> None:
        """Taking the limit for the task's end would give values of 2.7 or less, not 5."""
        task = tasks.ContinuousEndless if self.continuous else tasks.Endless
        agent = msrl_core.load(self.train(tmp_path, {"env": task, "algorithm.gamma": 0.8}))
        np.testing.assert_allclose(agent.value(np.arange(3, dtype=np.int32)), 5, atol=0.6)


class TeamAlgorithmSuite(_Suite):
    """As `AlgorithmSuite`, for an algorithm that trains teams. Set `config`."""

    @classmethod
    def task(cls) -> type[tasks.Task]:
        return tasks.TeamMatch

    def test_each_agent_learns_its_own_best_action(self, run: Run) -> None:
        agent, cues = msrl_core.load(run), np.arange(3)[:, None]
        actions = agent.predict(np.tile(cues, 2), np.arange(3) != (cues[..., None] + [[1], [2]]) % 3)
        assert (actions[0] if agent.memory_size else actions).tolist() == [[0, 1], [1, 2], [2, 0]]
        assert msrl_core.evaluate(run).mean_return == 4

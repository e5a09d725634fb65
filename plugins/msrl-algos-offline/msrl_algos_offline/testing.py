"""The contract of an offline algorithm, as tests. It needs pytest."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import msrl_core
from msrl_core import InputError, Run
from msrl_core.testing import AlgorithmSuite, StopAt
from msrl_core.utils.callback import Callback
from msrl_data import record

__all__ = ["OfflineAlgorithmSuite"]

EPISODES = 200


class OfflineAlgorithmSuite(AlgorithmSuite):
    """As `AlgorithmSuite`, on a data set that it records of each task. `config` has a budget in `updates`.

    Attributes:
        imitates: Whether the algorithm needs the best actions shown to it. If not, play is random.
    """

    imitates = False

    @classmethod
    def train(cls, out: Path, overrides: Mapping[str, Any] | None = None, *callbacks: Callback) -> Run:
        task = (overrides or {}).get("env", cls.task())
        record(_expert(task) if cls.imitates else "random", task, episodes=EPISODES, out=out / "data", progress=False)
        return super().train(out / "run", {"data.path": out / "data", **(overrides or {})}, *callbacks)

    def test_counts_its_steps_and_episodes(self, run: Run) -> None:
        assert run.summary["steps"] == run.summary["updates"] == run.config["updates"]
        assert run.summary["episodes"] == 0 and run.config["recorded"]["data"]["episodes"] == EPISODES

    def test_a_resume_refuses_other_data(self, tmp_path: Path) -> None:
        stopped = self.train(tmp_path, None, StopAt(1))
        other = record("random", self.task(), episodes=EPISODES, seed=1, progress=False)
        with pytest.raises(InputError, match="trained on other data"):
            msrl_core.resume(stopped, {"env": self.task(), "data.path": other}, progress=False)


def _expert(task: Any) -> Any:
    """Return the rule that answers each cue with the best action."""
    cues, space = {np.asarray(task({}).show(cue)).tobytes(): cue for cue in range(3)}, task.action_space

    def act(observation: Any) -> Any:
        cue = cues[np.asarray(observation, task.observation_space.np_dtype).tobytes()]
        return space.assemble(5 + cue if leaf.is_discrete else np.array([3.0 + cue]) for leaf in space.leaf_spaces)

    return act

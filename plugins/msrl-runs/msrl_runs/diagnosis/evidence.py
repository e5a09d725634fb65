"""What a run's logs say about how well it went. Where they leave doubt, it went well."""

import functools
import math
from typing import NamedTuple

import numpy as np

from msrl_core import Run
from msrl_core.arrays import Array
from msrl_core.environment import Spaces
from msrl_runs import curriculum
from msrl_runs.config.layers import RECORDED

FEWEST_EPISODES = 10
_FIRST_EPISODES = (FEWEST_EPISODES, 30, 200)
"""Sizes of samples that stand for the untrained policy. A small one is noisy, and a large one may be trained."""
_PARTS = 20
_NO_ROWS = np.zeros((0, 2))


class Fall(NamedTuple):
    """A return that reached `peak` at `step`, and then stayed near `end`."""

    step: int
    peak: float
    end: float


class Evidence:
    """The logs and the config of a run.

    Attributes:
        settings: Its `algorithm` table.
        steps: The step of its last row of metrics.
    """

    def __init__(self, run: Run) -> None:
        self.config, self._run, self._metrics = run.config, run, run.metrics
        self.settings, self.spaces = self.config["algorithm"], Spaces.from_json(self.config[RECORDED]["spaces"])
        self.steps = max((rows[-1, 0] for rows in self._metrics.values()), default=0)

    def rows(self, name: str) -> Array:
        """Return a metric's rows of `(step, value)`, of which there may be none."""
        return self._metrics.get(name, _NO_ROWS)

    def late(self, name: str) -> float:
        """Return a metric's median over the last quarter of the run, or NaN, which fails every comparison."""
        values = self._last_quarter(self.rows(name))
        return float(np.median(values)) if len(values) else math.nan

    @functools.cached_property
    def returns(self) -> Array:
        """The return of each training episode."""
        return self._run.episodes["return"]

    @property
    def continuous_features(self) -> int:
        """How many continuous numbers one agent's action has."""
        space = self.spaces.action.continuous
        return math.prod(space.shape[len(space.batch_shape) :]) if space else 0

    @property
    def has_one_score(self) -> bool:
        """Whether all agents are paid alike. The mean return of opponents says nothing about their play."""
        return math.prod(self.spaces.reward.shape) == 1

    @functools.cached_property
    def is_comparable(self) -> bool:
        """Whether a lower return is a worse policy: no limit is traded against it, and the task has stayed the same."""
        changed = any(each.manifest.get(curriculum.KEY) for each in self._run.checkpoints.all("step")[-1:])
        return self.has_one_score and not (changed or self.settings.get("constraints"))

    @property
    def went_badly(self) -> bool:
        """Whether the run has lost what it gained, or has gained nothing."""
        return self.fall is not None or self._is_no_better()

    @functools.cached_property
    def fall(self) -> Fall | None:
        """The peak, if it came in the first 60% of the run and all of the last quarter has lost half of its gain."""
        curve = self._curve()
        ending, early = self._last_quarter(curve), curve[curve[:, 0] <= 0.6 * self.steps]
        if not self.is_comparable or min(len(ending), len(early)) < 3:
            return None
        peak, end = np.sort(early[:, 1])[-2], float(np.median(ending))  # the highest may be luck
        if not peak > ending.max() or len(self.returns) < 2 * FEWEST_EPISODES:
            return None
        first = self.returns[:FEWEST_EPISODES]
        noise = 3 * max(first.std(), self.returns[-FEWEST_EPISODES:].std()) / math.sqrt(FEWEST_EPISODES)
        gain = peak - first.mean()
        if self.config["init_from"]:  # it began trained, so there may be no gain to measure the loss by
            gain = max(gain, abs(peak) / 2)
        if min(gain, peak - end) <= noise or peak - ending.max() < gain / 2:
            return None
        step, highest = early[early[:, 1].argmax()]
        return Fall(int(step), float(highest), end)

    def has_seen_better(self) -> bool:
        """Return whether an evaluation beat all of the last, or one of the first episodes 19 in 20 of the last."""
        first, last = self.returns[: _FIRST_EPISODES[1]], self.returns[-len(self.returns) // 4 :]
        if not self.is_comparable or len(self.returns) < 2 * len(first) or not len(first):
            return False
        scores = self.rows("eval/mean_return")
        ending = self._last_quarter(scores)
        return first.max() > np.quantile(last, 0.95) or (len(ending) > 0 and scores[:, 1].max() > ending.max())

    def _is_no_better(self) -> bool:
        if not self.is_comparable or self.config["init_from"] or len(self.returns) < 2 * FEWEST_EPISODES:
            return False
        last = self.returns[-max(len(self.returns) // 10, FEWEST_EPISODES) :]
        samples = [self.returns[:count] for count in _FIRST_EPISODES if 2 * count <= len(self.returns)]
        within_noise = all(last.mean() <= first.mean() + first.std() / math.sqrt(len(first)) for first in samples)
        return within_noise and any(last.mean() <= first.mean() for first in samples)

    def _curve(self) -> Array:
        """Return the evaluations if they were on the training task, or else training's mean returns in equal parts."""
        if len(evaluations := self.rows("eval/mean_return")) and not self.config["eval"].get("env"):
            return evaluations
        rows = self.rows("episode/return")
        parts = np.array_split(rows, _PARTS) if len(rows) >= _PARTS else []
        return np.array([(part[-1, 0], part[:, 1].mean()) for part in parts]).reshape(-1, 2)

    def _last_quarter(self, rows: Array) -> Array:
        return rows[rows[:, 0] > 0.75 * self.steps, 1]

"""The scores of a comparison, and the figures that follow from them."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from msrl_compare import estimates
from msrl_compare.estimates import Estimate
from msrl_compare.lineup import Task
from msrl_core import InputError, Run
from msrl_core.agent import Evaluation, is_flag
from msrl_core.arrays import Array
from msrl_core.errors import suggest

RETURN = "mean_return"


class Scores(NamedTuple):
    """How one contestant did with one checkpoint, which is empty for a rule. `played` is by task, and then by run."""

    name: str
    checkpoint: str
    runs: list[Run]
    played: list[list[Evaluation]]

    def values(self, metric: str = RETURN) -> list[Array]:
        """Return `[runs, episodes]` for each task: returns, or what each episode gave for a key of `info`."""
        return [np.array([_per_episode(each, metric) for each in runs]) for runs in self.played]


class Comparison:
    """What `compare` returns. Printing it gives the tables of `msrl compare`.

    A contestant is given by its name or its place. `metric` is `mean_return`, a recorded key of `info`, or
    `<key>_sum` for a key that is summed, because it has a limit or is in `eval.metric`.

    Attributes:
        scores: For each contestant, the scores of each checkpoint.
    """

    def __init__(self, tasks: Sequence[Task], scores: list[list[Scores]], seed: int) -> None:
        self.tasks, self.scores, self.seed = tasks, scores, seed

    @property
    def rows(self) -> list[Scores]:
        """The scores of every contestant with every checkpoint."""
        return [row for rows in self.scores for row in rows]

    def mean(self, contestant: str | int, metric: str = RETURN, checkpoint: str | None = None) -> Estimate:
        """Return a contestant's mean over its runs, the episodes and the tasks."""
        return estimates.mean(self._values(contestant, metric, checkpoint))

    def difference(
        self, first: str | int, second: str | int, metric: str = RETURN, checkpoint: str | None = None
    ) -> Estimate:
        """Return the mean of `first` minus that of `second`, paired by episode."""
        return estimates.paired_difference(*(self._values(each, metric, checkpoint) for each in (first, second)))

    def iqm(self, contestant: str | int, checkpoint: str | None = None) -> Estimate:
        """Return the interquartile mean of a contestant's runs, by each task's `eval.metric`.

        With several tasks, scores are first scaled so that each task's worst run has 0 and its best 1.
        """
        scores = self._run_scores(self._find(contestant, checkpoint))
        if len(self.tasks) > 1:
            scores = [
                (each - worst) / ((best - worst) or 1) for each, (worst, best) in zip(scores, self._ranges, strict=True)
            ]
        return estimates.interquartile_mean(scores)

    def to_json(self) -> list[dict[str, Any]]:
        """Return what `msrl compare --json` prints. Of several runs, `returns` has the mean in each episode."""
        listed = []
        for scores, *_ in self.scores:
            mean, low, high = estimates.mean(values := scores.values())
            returns = np.concatenate([task.mean(0) for task in values]).tolist()
            interval = [end if math.isfinite(end) else None for end in (low, high)]
            listed.append({"name": scores.name, "mean_return": mean, "returns": returns, "interval": interval})
        return listed

    def __str__(self) -> str:
        from msrl_compare.tables import tables

        return "\n\n".join(map(str, tables(self)))

    def _find(self, contestant: str | int, checkpoint: str | None) -> Scores:
        names = [rows[0].name for rows in self.scores]
        if not isinstance(contestant, int) and str(contestant) not in names:
            raise InputError(f"No contestant is named {contestant!r}. {suggest(str(contestant), names)}")
        rows = self.scores[contestant if isinstance(contestant, int) else names.index(str(contestant))]
        for row in rows:
            if checkpoint in (None, row.checkpoint) or not row.runs:
                return row
        raise InputError(f"The checkpoint {checkpoint!r} did not play. Add it to `checkpoints`.")

    def _values(self, contestant: str | int, metric: str, checkpoint: str | None) -> list[Array]:
        known = {key for row in self.rows for runs in row.played for each in runs for key in each.means}
        if metric not in known:
            raise InputError(f"No episode gave {metric!r}, or it is not in log_info. {suggest(metric, known)}")
        return self._find(contestant, checkpoint).values(metric)

    def _run_scores(self, row: Scores) -> list[Array]:
        return [
            np.array([each.means.get(task.plan.settings.metric, math.nan) for each in runs])
            for task, runs in zip(self.tasks, row.played, strict=True)
        ]

    @functools.cached_property
    def _ranges(self) -> list[tuple[float, float]]:
        """The worst and the best score of any run, in each task."""
        ranges = []
        for task, scores in zip(self.tasks, zip(*map(self._run_scores, self.rows), strict=True), strict=True):
            known = sorted(filter(math.isfinite, np.concatenate(scores).tolist()), reverse=task.plan.settings.sign < 0)
            ranges.append((known[0], known[-1]) if known else (0.0, 1.0))
        return ranges


def _per_episode(played: Evaluation, metric: str) -> list[float]:
    if metric == RETURN:
        return played.returns
    if metric not in played.values:
        return played.sums.get(metric.removesuffix("_sum"), [math.nan] * len(played.returns))
    values = played.values[metric]
    return np.nan_to_num(values).tolist() if is_flag(filter(math.isfinite, values)) else values

"""What a worker does. It takes and returns plain data, and needs no file or database of the driver's."""

import math
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from msrl_core import InputError, TrainingError
from msrl_core.config.component import build_component
from msrl_core.config.layers import Table, overlay
from msrl_core.config.run import RunConfig, RunSettings
from msrl_core.core import Session
from msrl_core.discovery import installed_registry
from msrl_core.run.training import build_session
from msrl_core.utils.callback import Callback, CallbackParam


class Scores(NamedTuple):
    """How a trial went.

    Attributes:
        curve: At each evaluation, its score averaged with the last scores of the earlier seeds.
        steps: The environment steps that it trained for, over all seeds.
    """

    curve: list[float]
    pruned: bool
    steps: int


def run_trial(config: Table, seeds: Sequence[int], evaluations: int, bars: Sequence[float | None] = ()) -> Scores:
    """Train with each seed in turn, writing nothing.

    Args:
        bars: For each point of the curve, None or the score that the seed in training must have reached by then.
    """
    curve, steps = list[float](), 0
    for seed in seeds:
        resolved, session = _open(config, seed)
        settings = resolved.settings
        with closing(session.msrl):
            judge = _Judge(settings, evaluations, curve[-1] if curve else 0, len(curve) // evaluations, bars)
            own = [build_component("callback", callback, Callback) for callback in settings.callbacks]
            session.run(episode=settings.episodes or 0, steps=settings.steps, callbacks=[judge, *own])
        curve += judge.curve
        steps += session.msrl.progress.steps
        if judge.pruned:
            return Scores(curve, True, steps)
    return Scores(curve, False, steps)


def rehearse(config: Table) -> None:
    """Build all that a trial needs, which shows that this process can, and that the metric ranks agents."""
    resolved, session = _open(config, 0)
    with closing(session.msrl):
        if resolved.settings.eval.metric == "mean_return" and not session.msrl.trained_agent().ranked:
            raise InputError(
                "Several teams learn against each other, so the mean return cannot rank trials. "
                "Give all but one a fixed policy in algorithm.teams, or choose another eval.metric."
            )


def _open(config: Table, seed: int) -> tuple[RunConfig, Session]:
    table = overlay(config, {"seed": seed, "seeds": None, "eval": {"every": None}})
    return build_session(RunConfig.resolve(table, installed_registry()))


class _Judge(Callback):
    """Evaluates the run that follows `earlier` runs with the mean score `before`, and stops it if it falls behind."""

    def __init__(
        self, settings: RunSettings, evaluations: int, before: float, earlier: int, bars: Sequence[float | None]
    ) -> None:
        self.curve, self.pruned = list[float](), False
        self._settings, self._evaluations, self._before, self._earlier = settings, evaluations, before, earlier
        self._bars = dict(enumerate(bars[earlier * evaluations :]))

    def begin(self, params: CallbackParam) -> None:
        if self._settings.steps:
            params.progress.pause_every(-(-self._settings.steps // self._evaluations))

    def iteration_end(self, params: CallbackParam) -> None:
        due = int(min(params.progress.done, 1) * self._evaluations + 1e-9)
        if due > len(self.curve):
            score, enough = self._evaluate(params, due), self._settings.eval.stop_at
            if enough is not None and score >= enough:
                self.curve += self.curve[-1:] * (self._evaluations - due)
                params.stop()
            elif (bar := self._bars.get(due - 1)) is not None and max(self.curve) < bar:
                self.pruned = True
                params.stop()

    def end(self, params: CallbackParam) -> None:
        if len(self.curve) < self._evaluations and not (self.pruned or params.interrupted):  # a callback stopped it
            self._evaluate(params, self._evaluations)

    def _evaluate(self, params: CallbackParam, upto: int) -> float:
        settings = self._settings.eval
        result = params.trainer.evaluator(settings.episodes, settings.max_steps)
        score = {"mean_return": result.mean_return, **result.info}.get(settings.metric, math.nan)
        if not math.isfinite(score):
            raise TrainingError(f"eval.metric is {settings.metric!r}, but evaluation gave no finite value for it.")
        self.curve += [(self._before * self._earlier + score) / (self._earlier + 1)] * (upto - len(self.curve))
        return score

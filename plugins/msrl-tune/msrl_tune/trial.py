"""What a worker does. It takes and returns plain data, and needs no file or database of the driver's."""

import math
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from msrl_cache.collector import collecting_new_objects
from msrl_core import InputError, TrainingError
from msrl_core.config.component import build_component
from msrl_core.core import Session
from msrl_core.discovery import installed_registry
from msrl_core.utils.callback import Callback, CallbackParam
from msrl_evaluation.agents import live_agent
from msrl_runs.building import build_session
from msrl_runs.config.layers import Table, overlay
from msrl_runs.config.run import RunConfig
from msrl_runs.config.settings import RunSettings


class Scores(NamedTuple):
    """How a trial went.

    Attributes:
        curve: At each evaluation, its score averaged with the last scores of the earlier seeds. It is None where
            the metric had no finite value yet.
        steps: The environment steps that it trained for, over all seeds.
    """

    curve: list[float | None]
    pruned: bool
    steps: int

    @property
    def score(self) -> float:
        """The last score that there was."""
        return [score for score in self.curve if score is not None][-1]


def run_trial(config: Table, seeds: Sequence[int], evaluations: int, thresholds: Sequence[float | None] = ()) -> Scores:
    """Train with each seed in turn, writing nothing.

    Args:
        thresholds: For each point of the curve, None or the score that the seed in training must have reached by then.
    """
    scores = Scores([], False, 0)
    for seed in seeds:
        scores = _run_seed(config, seed, evaluations, scores, thresholds)
        if scores.pruned:
            break
    return scores


@collecting_new_objects()
def _run_seed(config: Table, seed: int, evaluations: int, before: Scores, thresholds: Sequence[float | None]) -> Scores:
    resolved, session = _open(config, seed)
    settings, earlier = resolved.settings, len(before.curve) // evaluations
    with closing(session.msrl):
        scoring = _ScoringCallback(settings, evaluations, before.score if earlier else 0, earlier, thresholds)
        own = [build_component("callback", callback, Callback) for callback in settings.callbacks]
        callbacks = [*(session.callbacks or ()), scoring, *own]
        session.run(episode=settings.episodes or 0, steps=settings.steps, callbacks=callbacks)
    if scoring.curve[-1] is None:
        raise TrainingError(f"eval.metric is {settings.eval.metric!r}, but evaluation gave no finite value for it.")
    return Scores(before.curve + scoring.curve, scoring.pruned, before.steps + session.msrl.progress.steps)


@collecting_new_objects()
def rehearse(config: Table) -> None:
    """Build all that a trial needs, which shows that this process can, and that the metric ranks agents."""
    resolved, session = _open(config, 0)
    with closing(session.msrl):
        networks = session.msrl.policy_and_network  # Without an agent, only a Trainer's own `evaluate` can score it.
        has_agent = hasattr(networks, "trained_agent") or hasattr(networks, "evaluate_policy")
        if resolved.settings.eval.metric == "mean_return" and has_agent and not live_agent(session.msrl).ranked:
            raise InputError(
                "Several teams learn against each other, so the mean return cannot rank trials. "
                "Give all but one a fixed policy in algorithm.teams, or choose another eval.metric."
            )


def _open(config: Table, seed: int) -> tuple[RunConfig, Session]:
    table = overlay(config, {"seed": seed, "seeds": None, "eval": {"every": None}})
    return build_session(RunConfig.resolve(table, installed_registry()))


class _ScoringCallback(Callback):
    """Evaluates the run that follows `earlier` runs with the mean score `before`, and stops it if it falls behind."""

    def __init__(
        self, settings: RunSettings, evaluations: int, before: float, earlier: int, thresholds: Sequence[float | None]
    ) -> None:
        self.curve, self.pruned = list[float | None](), False
        self._settings, self._evaluations, self._before, self._earlier = settings, evaluations, before, earlier
        self._thresholds = dict(enumerate(thresholds[earlier * evaluations :]))

    def begin(self, params: CallbackParam) -> None:
        params.eval_settings = self._settings.eval
        if self._settings.steps:
            params.progress.pause_every(-(-self._settings.steps // self._evaluations))

    def iteration_end(self, params: CallbackParam) -> None:
        due = int(min(params.progress.done, 1) * self._evaluations + 1e-9)
        if due > len(self.curve):
            score, enough = self._evaluate(params, due), self._settings.eval.stop_at
            if score is None:
                return
            threshold = self._thresholds.get(due - 1)
            if enough is not None and score >= enough:
                self.curve += self.curve[-1:] * (self._evaluations - due)
                params.stop()
            elif threshold is not None and max(x for x in self.curve if x is not None) < threshold:
                self.pruned = True
                params.stop()

    def end(self, params: CallbackParam) -> None:
        if len(self.curve) < self._evaluations and not (self.pruned or params.interrupted):  # a callback stopped it
            self._evaluate(params, self._evaluations)

    def _evaluate(self, params: CallbackParam, upto: int) -> float | None:
        score = params.trainer.eval_scores()[0].get(self._settings.eval.metric, math.nan)
        mean = (self._before * self._earlier + score) / (self._earlier + 1) if math.isfinite(score) else None
        self.curve += [mean] * (upto - len(self.curve))
        return None if mean is None else score

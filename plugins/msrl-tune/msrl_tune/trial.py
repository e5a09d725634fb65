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
from msrl_evaluation.limits import check_limits, total_excess
from msrl_runs.building import build_session
from msrl_runs.config.layers import Table, overlay
from msrl_runs.config.run import RunConfig
from msrl_runs.selection import reaches_stop_at


class Scores(NamedTuple):
    """How a trial went.

    Attributes:
        curve: At each evaluation, its score averaged with the last scores of the earlier seeds. It is None where
            the metric had no finite value yet.
        steps: The environment steps that it trained for, over all seeds.
        excess: How far its seeds' policies are from keeping the algorithm's limits, summed. It is 0 if all keep them.
    """

    curve: list[float | None]
    pruned: bool
    steps: int
    excess: float = 0.0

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
        scoring = _ScoringCallback(resolved, evaluations, before.score if earlier else 0, earlier, thresholds)
        own = [build_component("callback", callback, Callback) for callback in settings.callbacks]
        callbacks = [*(session.callbacks or ()), scoring, *own]
        session.run(episode=settings.episodes or 0, steps=settings.total_steps, callbacks=callbacks)
    if scoring.curve[-1] is None:
        raise TrainingError(f"eval.metric is {settings.eval.metric!r}, but evaluation gave no finite value for it.")
    steps = before.steps + session.msrl.progress.steps
    return Scores(before.curve + scoring.curve, scoring.pruned, steps, before.excess + scoring.excess)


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
    """Evaluates the run that follows `earlier` runs with the mean score `before`, and stops it if it falls behind.

    With limits, an evaluation's score is that of the best policy so far, as training would choose it: a Lagrangian
    learner swings around its limits, so whether its last policy keeps them is chance.
    """

    def __init__(
        self, config: RunConfig, evaluations: int, before: float, earlier: int, thresholds: Sequence[float | None]
    ) -> None:
        self.curve, self.pruned = list[float | None](), False
        self.excess, self._best_score, self._limits = 0.0, math.nan, config.algorithm.limits()
        self._settings, self._evaluations, self._before, self._earlier = config.settings, evaluations, before, earlier
        self._thresholds = dict(enumerate(thresholds[earlier * evaluations :]))

    def begin(self, params: CallbackParam) -> None:
        params.eval_settings = self._settings.eval
        if steps := self._settings.total_steps:
            params.progress.pause_every(-(-steps // self._evaluations))

    def iteration_end(self, params: CallbackParam) -> None:
        due = int(min(params.progress.done, 1) * self._evaluations + 1e-9)
        if due > len(self.curve):
            score, sign = self._evaluate(params, due), self._settings.eval.sign
            if score is None:
                return
            threshold = self._thresholds.get(due - 1)
            if reaches_stop_at(self._settings.eval, score) and not self.excess:
                self.curve += self.curve[-1:] * (self._evaluations - due)
                params.stop()
            elif threshold is not None and max(sign * x for x in self.curve if x is not None) < sign * threshold:
                self.pruned = True
                params.stop()

    def end(self, params: CallbackParam) -> None:
        if len(self.curve) < self._evaluations and not (self.pruned or params.interrupted):  # a callback stopped it
            self._evaluate(params, self._evaluations)

    def _evaluate(self, params: CallbackParam, upto: int) -> float | None:
        scores, played = params.trainer.eval_scores(self._settings.eval.summed(self._limits, self._settings.log_info))
        score = scores.get(self._settings.eval.metric, math.nan)
        if self._limits:
            score = self._best_so_far(score, total_excess(check_limits(played, self._limits)))
        mean = (self._before * self._earlier + score) / (self._earlier + 1) if math.isfinite(score) else None
        self.curve += [mean] * (upto - len(self.curve))
        return None if mean is None else score

    def _best_so_far(self, score: float, excess: float) -> float:
        sign = self._settings.eval.sign
        better = math.isnan(self._best_score) or (-excess, sign * score) >= (-self.excess, sign * self._best_score)
        if better and math.isfinite(score + excess):
            self._best_score, self.excess = score, excess
        return self._best_score

"""Evaluates during training and keeps the best policy."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_core import InputError, Run
from msrl_core.environment.build import batched
from msrl_core.errors import suggest
from msrl_core.notices import log
from msrl_core.state import Checkpoint, Checkpoints, Stateful
from msrl_core.utils.callback import Callback, CallbackParam
from msrl_evaluation.limits import LimitCheck, check_limits, total_excess
from msrl_runs.config.settings import EvalSettings, RunSettings

__all__ = ["reaches_stop_at"]

EVALUATIONS = 20


class BestPolicy(Callback, Stateful):
    """Sets `params.best` to the best evaluation so far. Of equal or unranked scores, the later wins.

    Where the trainer has a `tolerance` for the metric, the later also wins if it is within that of the highest score.
    With `limits`, a policy that keeps them beats any that does not, and of those that do not the nearest is best.
    Evaluations come at fixed counts of steps or episodes, so a run that is stopped and resumed has the same ones.
    """

    def __init__(self, run: Run, settings: RunSettings, limits: Mapping[str, float]) -> None:
        self._limits, self._unseen, self._summed = limits, set(limits), settings.eval.summed(limits, settings.log_info)
        self._run, self._settings, self._scores_start = run, settings.eval, bool(settings.init_from)
        self._in_steps = bool(settings.eval.every or settings.total_steps)
        self._period = settings.eval.every or max((settings.total_steps or settings.episodes or 0) // EVALUATIONS, 1)
        self._evaluated_at = np.zeros((), np.int64)
        self._warned = self._metric_exists = False

    def state_parts(self) -> Mapping[str, Any]:
        """A run may stop just before an evaluation that is due."""
        return {"evaluated_at": self._evaluated_at}

    def begin(self, params: CallbackParam) -> None:
        params.eval_settings = self._settings
        params.best, progress = best_so_far(self._run.checkpoints, params.total_steps), params.progress
        (progress.pause_every if self._in_steps else progress.pause_every_episodes)(self._period)
        self._evaluated_at[...] = -1 if self._scores_start and not params.resumed else self._now(params)
        self._counts = progress.counts

    def iteration_begin(self, params: CallbackParam) -> None:
        if self._is_due(params):
            self._evaluate(params)

    def iteration_end(self, params: CallbackParam) -> None:
        if params.progress.done >= 1 or (self._is_due(params) and not params.interrupted):
            self._evaluate(params)

    def log(self, params: CallbackParam) -> None:
        self._metric_exists |= any(f"{kind}/{self._settings.metric}" in params.metrics for kind in ("episode", "eval"))

    def end(self, params: CallbackParam) -> None:
        if params.progress.counts != self._counts and not params.interrupted:  # a callback stopped training
            self._evaluate(params, scheduled=False)
        if params.best and not params.interrupted:
            self._warn_of_limits(params.best)

    def _warn_of_limits(self, best: Mapping[str, Any]) -> None:
        for key in sorted(self._unseen):
            log.warning("%r has a limit, but no step of an evaluation had it in `info`. Check its spelling.", key)
        if broken := [str(check) for check in limit_checks(best) if check.excess]:
            log.warning(
                "No evaluated policy satisfied the limits, so the best is the nearest to them: %s. Train for longer, "
                "loosen the limit, or raise eval.episodes to narrow the margin for noise. A limit adds up its key "
                "over the steps, so `info` must give each step's cost, not a running total.",
                "; ".join(broken),
            )

    def _now(self, params: CallbackParam) -> int:
        return params["total_steps"] if self._in_steps else params["progress"].episodes

    def _is_due(self, params: CallbackParam) -> bool:
        return self._now(params) // self._period > int(self._evaluated_at) // self._period

    def _evaluate(self, params: CallbackParam, scheduled: bool = True) -> None:
        settings, steps, trainer = self._settings, params.total_steps, params.trainer
        scores, played = trainer.eval_scores(self._summed)
        self._unseen -= played.sums.keys() if played else set()
        self._evaluated_at[...], self._counts = self._now(params), params.progress.counts
        if played and played.unfinished and not (self._warned or settings.max_steps):
            self._warned = True
            log.info(
                "Evaluation truncated episodes that had not ended after %d steps (eval.max_steps).", max(played.lengths)
            )
        params.record({f"eval/{name}": value for name, value in scores.items()}, now=True)
        if not (self._metric_exists or params.best) and played and played.unfinished < len(played.returns):
            known = [*scores, *map(str, batched(trainer.msrl.eval_environment).result.info[0] or ())]
            key = stem if (stem := settings.metric.removesuffix("_sum")) in self._summed else settings.metric
            raise InputError(
                f"eval.metric is {settings.metric!r}, but no step's info had {key!r}. {suggest(key, known)}"
            )
        if settings.metric not in scores:  # it may come only at an episode's end, which a better policy will reach
            log.info("No evaluation episode ended or gave %r, so step %d is not scored.", settings.metric, steps)
            return
        if not math.isfinite(score := scores[settings.metric]):
            cut = f", with {played.unfinished} episodes truncated" if played and played.unfinished else ""
            log.info("%s is %s%s, so step %d is not scored.", settings.metric, score, cut, steps)
            return
        unranked = played and settings.metric == "mean_return" and not trainer.evaluator.agent.ranked
        checks = check_limits(played, self._limits) if self._limits else []
        if not math.isfinite(excess := total_excess(checks)):
            log.info("The sum of a key with a limit is not finite, so step %d is not scored.", steps)
            return
        notes: dict[str, Any] = {"metric": settings.metric, "score": score}
        notes |= {"limits": [check._asdict() for check in checks]} if checks else {}
        sign = 0 if unranked else settings.sign
        wins = params.best is None or _rank(notes, sign) >= _rank(params.best, sign)
        peak = max(score, (params.best or {}).get("peak", score))
        if sign > 0 and not checks and (tolerance := trainer.tolerance(settings.metric, peak)) is not None:
            notes["peak"], wins = peak, score >= peak - tolerance
        if wins:
            parts, checkpoints = {"policy": trainer.policy_state()}, self._run.checkpoints
            checkpoints.write("best", steps, parts, None, params.unbounded, scheduled=scheduled, **notes)
            prune_best(checkpoints)
            params.best = {"steps": steps, **notes}
        if reaches_stop_at(settings, score) and not (excess or params.progress.stopped):
            log.info("Stopping at step %d: %s has reached %.4g.", steps, settings.metric, score)
            params.stop()


def reaches_stop_at(settings: EvalSettings, score: float) -> bool:
    """Return whether `score` is at least as good as `eval.stop_at`."""
    return settings.stop_at is not None and settings.sign * score >= settings.sign * settings.stop_at


def limit_checks(best: Mapping[str, Any]) -> list[LimitCheck]:
    """Return a check of each cost limit for the `best` evaluation of a summary."""
    return [LimitCheck(**check) for check in best.get("limits", ())]


def _rank(best: Mapping[str, Any], sign: int) -> tuple[float, float]:
    return -total_excess(limit_checks(best)), sign * best["score"]


def best_so_far(checkpoints: Checkpoints, steps: int) -> dict[str, Any] | None:
    """Return the `steps`, `metric`, `score` and any `limits` of the best evaluation up to `steps`."""
    saved = [best for best in checkpoints.all("best") if best.steps <= steps and _is_scored(best)]
    noted = saved[-1].manifest if saved else {}
    return {key: noted[key] for key in ("steps", "metric", "score", "limits", "peak") if key in noted} or None


def prune_best(checkpoints: Checkpoints) -> None:
    """Keep the newest best policy, and the one that a run resumed from the last checkpoint would go on with."""
    saved, last = checkpoints.all("best"), max((each.steps for each in checkpoints.all("step")), default=0)
    kept = saved[-1:] + [best for best in saved if _holds_at(best, last)][-1:]
    for best in saved:
        if best not in kept:
            checkpoints.discard(best)


def rewind_best(checkpoints: Checkpoints, steps: int) -> None:
    """Drop the best policies that a run which had gone straight to `steps` would not have."""
    for best in checkpoints.all("best"):
        if not _holds_at(best, steps):
            checkpoints.discard(best)


def _holds_at(best: Checkpoint, steps: int) -> bool:
    return best.steps <= steps and best.manifest.get("scheduled", True) and _is_scored(best)


def _is_scored(best: Checkpoint) -> bool:
    """A stored run may hold a best policy whose score is NaN, which no later one could beat."""
    return math.isfinite(best.manifest["score"])

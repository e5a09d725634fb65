"""Evaluates during training and keeps the best policy."""

from typing import Any

from msrl_core import state
from msrl_core.checkpoint import Checkpoint, Checkpoints
from msrl_core.config.run import RunSettings
from msrl_core.errors import InputError
from msrl_core.notices import log
from msrl_core.run.directory import Run
from msrl_core.utils.callback import Callback, CallbackParam

EVALUATIONS = 20


class BestPolicy(Callback):
    """Sets `params.best` to the best evaluation so far. Of equal or unranked scores, the later wins."""

    def __init__(self, run: Run, settings: RunSettings) -> None:
        self._run, self._settings = run, settings.eval
        self._period = settings.eval.every or (settings.steps and max(settings.steps // EVALUATIONS, 1))

    def begin(self, params: CallbackParam) -> None:
        params.best = best_so_far(self._run.checkpoints, params.total_steps)
        if self._period:
            params.progress.pause_every(self._period)
        self._count, self._steps, self._warned = self._due(params), params.total_steps, False

    def iteration_end(self, params: CallbackParam) -> None:
        if self._due(params) > self._count or params.progress.done >= 1:
            self._evaluate(params)

    def end(self, params: CallbackParam) -> None:
        if params.total_steps > self._steps and not params.interrupted:  # a callback stopped training
            self._evaluate(params, scheduled=False)

    def _due(self, params: CallbackParam) -> int:
        return params["total_steps"] // self._period if self._period else int(params.progress.done * EVALUATIONS)

    def _evaluate(self, params: CallbackParam, scheduled: bool = True) -> None:
        settings, steps = self._settings, params.total_steps
        self._count, self._steps = self._due(params), steps
        result = params.trainer.evaluator(settings.episodes, settings.max_steps)
        if result.unfinished and not (self._warned or settings.max_steps):
            self._warned = True
            log.info("Evaluation cut episodes that had not ended after %d steps (eval.max_steps).", max(result.lengths))
        scores = {"mean_return": result.mean_return, **result.info}
        if settings.metric not in scores and result.unfinished < len(result.returns):
            raise InputError(
                f"eval.metric is {settings.metric!r}, but no step's info had that key. Check its spelling."
            )
        params.record({f"eval/{name}": value for name, value in scores.items()}, now=True)
        if settings.metric not in scores:  # it may come only at an episode's end, which a better policy will reach
            log.info("No evaluation episode ended or gave %r, so step %d is not scored.", settings.metric, steps)
            return
        score = scores[settings.metric]
        unranked = settings.metric == "mean_return" and not params.trainer.evaluator.agent.ranked
        if params.best is None or unranked or score >= params.best["score"]:
            notes = {"metric": settings.metric, "score": score}
            policy = state.save(params.trainer.msrl.policy_parts())
            self._run.checkpoints.write("best", steps, {"policy": policy}, None, scheduled=scheduled, **notes)
            prune_best(self._run.checkpoints)
            params.best = {"steps": steps, **notes}
        if settings.stop_at is not None and score >= settings.stop_at and not params.progress.stopped:
            log.info("Stopping at step %d: %s has reached %.4g.", steps, settings.metric, score)
            params.stop()


def best_so_far(checkpoints: Checkpoints, steps: int) -> dict[str, Any] | None:
    """Return the `steps`, `metric` and `score` of the best evaluation up to `steps`."""
    saved = [best for best in checkpoints.all("best") if best.steps <= steps]
    return {key: saved[-1].manifest[key] for key in ("steps", "metric", "score")} if saved else None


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
    return best.steps <= steps and best.manifest.get("scheduled", True)

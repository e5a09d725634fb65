"""Evaluates during training and keeps the best policy."""

from msrl_core import state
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
        saved = self._run.checkpoints.all("best")
        params.best = {key: saved[-1].manifest[key] for key in ("steps", "metric", "score")} if saved else None
        if self._period:
            params.progress.pause_every(self._period)
        self._count, self._steps, self._warned = self._due(params), params.total_steps, False

    def iteration_end(self, params: CallbackParam) -> None:
        if self._due(params) > self._count or params.progress.done >= 1:
            self._evaluate(params)

    def end(self, params: CallbackParam) -> None:
        if params.total_steps > self._steps and not params.interrupted:  # a callback stopped training
            self._evaluate(params)

    def _due(self, params: CallbackParam) -> int:
        return params["total_steps"] // self._period if self._period else int(params.progress.done * EVALUATIONS)

    def _evaluate(self, params: CallbackParam) -> None:
        settings, steps = self._settings, params.total_steps
        self._count, self._steps = self._due(params), steps
        result = params.trainer.evaluator(settings.episodes, settings.max_steps)
        if result.unfinished and not (self._warned or settings.max_steps):
            self._warned = True
            log.info("Evaluation cut episodes that had not ended after %d steps (eval.max_steps).", max(result.lengths))
        scores = {"mean_return": result.mean_return, **result.info}
        if settings.metric not in scores:
            raise InputError(
                f"eval.metric is {settings.metric!r}, but no step's info had that key. Check its spelling."
            )
        params.record({f"eval/{name}": value for name, value in scores.items()}, now=True)
        score = scores[settings.metric]
        unranked = settings.metric == "mean_return" and not params.trainer.evaluator.agent.ranked
        if params.best is None or unranked or score >= params.best["score"]:
            notes = {"metric": settings.metric, "score": score}
            self._run.checkpoints.write(
                "best", steps, {"policy": state.save(params.trainer.msrl.policy_parts())}, 1, **notes
            )
            params.best = {"steps": steps, **notes}
        if settings.stop_at is not None and score >= settings.stop_at and not params.progress.stopped:
            log.info("Stopping at step %d: %s has reached %.4g.", steps, settings.metric, score)
            params.stop()

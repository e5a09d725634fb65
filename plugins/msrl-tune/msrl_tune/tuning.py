"""`tune`: from a config with a search space to the best config."""

from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait

from optuna import Trial

from msrl_core import MsrlError, TrainingError
from msrl_core.config.layers import Overrides, Source, Table
from msrl_core.notices import log
from msrl_core.run.directory import RunPath
from msrl_core.run.display import Display, in_notebook, progress_display
from msrl_core.run.training import title
from msrl_core.signals import interrupt, on_interrupt
from msrl_tune.executors import open_workers
from msrl_tune.folder import check_folder, open_folder, saved_plan
from msrl_tune.plan import Plan
from msrl_tune.results import TRIALS, Result, counts, write_best, write_trials
from msrl_tune.study import Study, open_study
from msrl_tune.trial import Scores, run_trial

_SECONDS_BETWEEN_LOOKS = 0.25


def tune(
    config: Source,
    overrides: Overrides = (),
    *,
    out: RunPath | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> Result:
    """Search the config's `tune.space`, or its algorithm's default space, and write the best config.

    Args:
        config: A dict, or the path of a TOML, JSON or YAML file.
        overrides: Changes to it, as `train` takes them. A setting that is given here is not searched.
        out: A new directory, by default one under runs/; or that of a study of the same config, which goes on.
        workers: How many trials run at once on this machine. By default one for each core, as far as memory allows.
        progress: Whether to show progress on standard error.

    Raises:
        InputError: Something in the config or its space is wrong. No directory has been made.
        TrainingError: No trial was completed.
        KeyboardInterrupt: The search was interrupted. The trials that had ended are kept.
    """
    plan = Plan.read(config, overrides)
    if out is not None:
        check_folder(out, plan)
    with (
        on_interrupt(interrupt),
        open_workers(plan, workers) as (executor, count),
        open_folder(out, plan) as folder,
        open_study(folder, plan) as study,
    ):
        if progress:
            log.info("Tuning %s in %s: %s", title(plan.resolved), folder, ", ".join(plan.space))
        try:
            _search(plan, study, executor, count, progress)
            write_trials(folder, plan, study.ended)
            if (best := study.best()) is None:
                reason = study.ended[0].user_attrs["error"].splitlines()[0]
                raise TrainingError(f"Every trial failed; {folder / TRIALS} says why. The first: {reason}")
            path = write_best(folder, plan.config(best.params))
            if progress:
                log.info("Scoring trial %d and the given config on fresh seeds.", best.number)
            tuned, given = (_begin_runs(plan, executor, table) for table in (plan.config(best.params), plan.base))
            from msrl_tune.figures import save_figures  # Matplotlib is imported while the workers are busy

            save_figures(folder, plan, study.ended)
            result = Result(
                directory=folder,
                config=path,
                trial=best.number,
                settings=plan.values(best.params),
                metric=plan.resolved.settings.eval.metric,
                search_score=best.user_attrs["curve"][-1],
                scores=_collect(tuned, "best"),
                given_scores=_collect(given, "given"),
                trials=counts(study.ended),
            )
        except KeyboardInterrupt:
            how = f"msrl_tune.resume({str(folder)!r})" if in_notebook() else f"msrl tune --resume {folder}"
            log.info("Interrupted. Go on with: %s", how)
            raise
        result.save()
        return result


def resume(study: RunPath, overrides: Overrides = (), *, workers: int | None = None, progress: bool = True) -> Result:
    """Go on with the study in a directory. An override of `tune.trials` is the new total."""
    return tune(saved_plan(study)["config"], overrides, out=study, workers=workers, progress=progress)


def _search(plan: Plan, study: Study, executor: Executor, count: int, progress: bool) -> None:
    def status() -> tuple[float, str]:
        parts = [f"{number} {state}" for state, number in counts(study.ended).items() if number]
        if best := study.best():
            parts.append(f"best {best.value:.4g}")
        return min(len(study.ended) / plan.trials, 1), f"{len(study.ended)} of {plan.trials} trials  " + "  ".join(
            parts
        )

    running: dict[Future[Scores], Trial] = {}
    with (progress_display if progress else Display)(status) as display:
        while len(study.ended) < plan.trials:
            while len(running) < min(count, plan.trials - len(study.ended)):
                trial = study.ask()
                arguments = plan.config(trial.params), plan.seeds, plan.settings.evaluations, study.bars()
                running[executor.submit(run_trial, *arguments)] = trial
            for future in wait(running, _SECONDS_BETWEEN_LOOKS, FIRST_COMPLETED).done:
                trial = running.pop(future)
                if (reason := _failure(future)) is None:
                    study.tell(trial, future.result())
                else:
                    study.fail(trial, reason)
                    log.warning("Trial %d failed: %s", trial.number, reason.partition("\n")[0])
            display.update()


def _begin_runs(plan: Plan, executor: Executor, config: Table) -> dict[int, Future[Scores]]:
    return {seed: executor.submit(run_trial, config, [seed], plan.settings.evaluations) for seed in plan.fresh_seeds}


def _collect(runs: dict[int, Future[Scores]], which: str) -> dict[int, float | None]:
    scores: dict[int, float | None] = dict.fromkeys(runs)
    for seed, future in runs.items():
        if (reason := _failure(future)) is None:
            scores[seed] = future.result().curve[-1]
        else:
            log.warning("The %s config failed with seed %d: %s", which, seed, reason.partition("\n")[0])
    return scores


def _failure(future: Future[Scores]) -> str | None:
    """Wait for a call and return why it failed, if it did. An executor that is lost is no fault of the trial's."""
    error = future.exception()
    if isinstance(error, BrokenExecutor):
        raise TrainingError(f"The workers are lost: {error} The study can be resumed.") from error
    return None if error is None else str(error) if isinstance(error, MsrlError) else repr(error)

"""`tune`: from a config with a search space to the best config."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path

from optuna import Trial

from msrl_core import InputError, MsrlError, Run, TrainingError
from msrl_core.api import Overrides, Source
from msrl_core.deployment import resolve_deployment
from msrl_core.discovery import installed_registry
from msrl_core.notices import log
from msrl_core.run import RunPath
from msrl_deploy_local.pool import Pool, open_pool, worker_count
from msrl_deploy_local.signals import on_interrupt
from msrl_runs.building import title
from msrl_runs.directory import write_json
from msrl_runs.display import in_notebook, progress_display
from msrl_runs.viewing import using_matplotlib
from msrl_tune.final import run_final
from msrl_tune.folder import PLAN, check_folder, open_folder, saved_plan
from msrl_tune.plan import Plan
from msrl_tune.results import TRIALS, Result, counts, write_best, write_trials
from msrl_tune.study import Study, open_study
from msrl_tune.trial import Scores, rehearse, run_trial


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
        out: A new directory, by default one under runs/; or that of a study of the same config, to resume it.
        workers: How many trials run at once on this machine. By default one for each core, as far as memory allows.
        progress: Whether to show progress on standard error.

    Raises:
        InputError: Something in the config or its space is wrong. No directory has been made.
        TrainingError: No trial was completed.
        KeyboardInterrupt: The search was interrupted. The trials that had ended are kept.
    """
    place = None if out is None else Run(out)
    plan = Plan.read(config, overrides, saved_plan(place.directory) if place and Path(place, PLAN).exists() else None)
    if place:
        check_folder(place.directory, plan)
    with (
        on_interrupt(),
        open_workers(plan, workers) as pool,
        open_folder(place, plan) as folder,
        open_study(folder.path, plan) as study,
    ):
        write_json(folder, PLAN, plan.to_json())
        if progress:
            log.info("Tuning %s in %s: %s", title(plan.resolved), folder.directory, ", ".join(plan.space))
        try:
            return _finish(plan, folder, study, pool, progress)
        except KeyboardInterrupt:
            path = str(folder.directory)
            how = f"msrl_tune.resume({path!r})" if in_notebook() else f"msrl tune --resume {path}"
            log.info("Interrupted. Resume with: %s", how)
            raise


def resume(study: RunPath, overrides: Overrides = (), *, workers: int | None = None, progress: bool = True) -> Result:
    """Resume the study in the directory `study`, and return its result. `tune.trials` may set a new total."""
    return tune(saved_plan(study)["config"], overrides, out=study, workers=workers, progress=progress)


@contextlib.contextmanager
def open_workers(plan: Plan, workers: int | None) -> Iterator[Pool]:
    """Yield workers that have built the config once."""
    rehearsal = functools.partial(rehearse, plan.portable(plan.base))
    if not plan.deploy:
        count = min(worker_count(workers), max(plan.trials, 2 * plan.settings.fresh_seeds))
        with open_pool("trials", count, plan.home, rehearsal, (plan.base, plan.space)) as pool:
            yield pool
        return
    if workers is not None:
        raise InputError("The config has a deploy table, whose worker_num counts the workers. Leave --workers out.")
    table, entries = plan.deploy, installed_registry().entries("deployment")
    one_package = len({entry.package for entry in entries}) == 1  # whose deployments all run jobs alike
    if one_package and isinstance(table, dict) and not (table.get("type") or "distribution_policy" in table):
        table = table | {"type": entries[0].name}
    deployment = resolve_deployment(table)
    with deployment.executor() as executor:
        yield Pool(executor, deployment.config.worker_num).rehearse(rehearsal)


def search(plan: Plan, study: Study, pool: Pool, progress: bool) -> None:
    """Go on until the study has as many trials as the plan asks for."""

    def status() -> tuple[float, str]:
        parts = [f"{len(study.ended)} of {plan.trials} trials"]
        parts += [f"{number} {state}" for state, number in counts(study.ended).items() if number]
        parts += [f"best {best.value:.4g}" for best in study.ranking()[:1]]
        return min(len(study.ended) / plan.trials, 1), "  ".join(parts)

    def jobs() -> Iterator[tuple[Trial, Callable[[], Scores]]]:
        for _ in range(plan.trials - len(study.ended)):
            trial = study.ask()
            seeds = plan.trial_seeds(trial.number)
            config = plan.portable(plan.config(trial.params))
            yield trial, functools.partial(run_trial, config, seeds, plan.settings.evaluations, study.thresholds())

    with progress_display(status, progress) as display:
        for trial, outcome in pool.run(jobs(), display.update):
            if isinstance(outcome, MsrlError):
                study.fail(trial, str(outcome))
                log.warning("Trial %d failed: %s", trial.number, str(outcome).partition("\n")[0])
            else:
                study.tell(trial, outcome)


def _finish(plan: Plan, folder: Run, study: Study, pool: Pool, progress: bool) -> Result:
    try:
        search(plan, study, pool, progress)
    finally:
        write_trials(folder.path, plan, study.ended)
    if not study.ranking():
        reason = study.ended[0].user_attrs["error"].partition("\n")[0]
        raise TrainingError(f"Every trial failed; {folder.directory / TRIALS} says why. The first: {reason}")
    winner, scores, given_scores, over_limits, given_over_limits = run_final(plan, study, pool, progress)
    result = Result(
        directory=folder.directory,
        config=write_best(folder.directory, plan.config(winner.params)),
        trial=winner.number,
        settings=plan.values(winner.params),
        metric=plan.resolved.settings.eval.metric,
        mode=plan.resolved.settings.eval.mode,
        search_score=winner.user_attrs["curve"][-1],
        scores=scores,
        given_scores=given_scores,
        over_limits=over_limits,
        given_over_limits=given_over_limits,
        trials=counts(study.ended),
    )
    result.save()
    with using_matplotlib():
        from msrl_tune.figures import save_figures  # Matplotlib would delay the first trial

        save_figures(folder.path, plan, study.ended, winner)
    return result

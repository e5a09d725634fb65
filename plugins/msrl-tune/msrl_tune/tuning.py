"""`tune`: from a config with a search space to the best config."""

from pathlib import Path

from msrl_core import Run, TrainingError
from msrl_core.api import Overrides, Source
from msrl_core.notices import log
from msrl_core.run import RunPath
from msrl_core.system.signals import on_interrupt
from msrl_deploy_local.pool import Pool
from msrl_runs.building import title
from msrl_runs.directory import write_json
from msrl_runs.display import in_notebook
from msrl_runs.viewing import using_matplotlib
from msrl_tune.executors import open_workers
from msrl_tune.final import run_final
from msrl_tune.folder import PLAN, check_folder, open_folder, saved_plan
from msrl_tune.plan import Plan
from msrl_tune.results import TRIALS, Result, counts, write_best, write_trials
from msrl_tune.search import search
from msrl_tune.study import Study, open_study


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
            log.info("Interrupted. Go on with: %s", how)
            raise


def resume(study: RunPath, overrides: Overrides = (), *, workers: int | None = None, progress: bool = True) -> Result:
    """Go on with the study in a directory. An override of `tune.trials` is the new total."""
    return tune(saved_plan(study)["config"], overrides, out=study, workers=workers, progress=progress)


def _finish(plan: Plan, folder: Run, study: Study, pool: Pool, progress: bool) -> Result:
    try:
        search(plan, study, pool, progress)
    finally:
        write_trials(folder.path, plan, study.ended)
    if not study.ranking():
        reason = study.ended[0].user_attrs["error"].partition("\n")[0]
        raise TrainingError(f"Every trial failed; {folder.directory / TRIALS} says why. The first: {reason}")
    winner, scores, given_scores = run_final(plan, study, pool, progress)
    result = Result(
        directory=folder.directory,
        config=write_best(folder.directory, plan.config(winner.params)),
        trial=winner.number,
        settings=plan.values(winner.params),
        metric=plan.resolved.settings.eval.metric,
        search_score=winner.user_attrs["curve"][-1],
        scores=scores,
        given_scores=given_scores,
        trials=counts(study.ended),
    )
    result.save()
    with using_matplotlib():
        from msrl_tune.figures import save_figures  # Matplotlib would delay the first trial

        save_figures(folder.path, plan, study.ended, winner)
    return result

"""`train_seeds`: one config with several seeds, side by side, in a folder of runs."""

from collections.abc import Iterable
from pathlib import Path

from msrl_core.config.layers import Overrides, Source, Table, read_layers
from msrl_core.config.run import read_run, upgraded
from msrl_core.discovery import installed_registry
from msrl_core.errors import InputError, TrainingError
from msrl_core.notices import log
from msrl_core.run.continuing import resume_point, resumed_config
from msrl_core.run.directory import PLAN, Run, RunPath, check_unused, creating, new_directory
from msrl_core.run.display import in_notebook
from msrl_core.run.executor import worker_count
from msrl_core.run.pool import Pool
from msrl_core.run.recorder import sync_summary
from msrl_core.run.training import anchored, check_run, title
from msrl_core.run.unsaved import saved_config
from msrl_core.run.worker import Job, can_travel


def train_seeds(
    config: Source,
    overrides: Overrides = (),
    *,
    out: RunPath | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> list[Run]:
    """Train once for each of the config's `seeds`, in `<out>/seed-N`, and return the runs in that order.

    Each run is the one that `train` makes with that `seed`. Give callbacks in the config, so that each has its own.

    Args:
        workers: How many runs go on at once. By default one for each core, as far as memory allows. With one, or if
            the config holds a class that only this process has, they run here, one after another.

    Raises:
        InputError: Something in the config is wrong.
        TrainingError: Some seeds failed. The others have finished and are kept.
        KeyboardInterrupt: Training was interrupted, and each run that had begun has been saved.
    """
    table, home = read_run(config, overrides), Path.cwd()
    if not table.get("seeds"):
        raise InputError("The config has no seeds. Add, for example, seeds=0..4.")
    folder = None if out is None else Run(out)
    if folder:
        check_unused(folder)
    workers = worker_count(workers)
    resolved = check_run(table)
    with creating():
        folder = folder or new_directory(title(resolved, " "), home)
        folder.directory.mkdir(parents=True, exist_ok=True)
        folder.write_json(PLAN, resolved.to_json())
    jobs = _jobs(folder, anchored(table, home), table["seeds"])
    if progress:
        log.info("Training %s with %d seeds in %s", title(resolved), len(jobs), folder.directory)
    _run(jobs, folder, home, workers, progress)
    return _runs(folder, jobs)


def resume_seeds(
    folder: RunPath, overrides: Overrides = (), *, workers: int | None = None, progress: bool = True
) -> list[Run]:
    """Finish what `train_seeds` began in `folder`. An override of `steps` is the new total of each run."""
    folder, changes, home = Run(folder), read_layers({}, overrides), Path.cwd()
    if changes.keys() & {"seed", "seeds"}:
        raise InputError("A resumed folder keeps its seeds. Train others into a new --out.")
    workers = worker_count(workers)
    table = upgraded(read_run(folder.directory / PLAN, changes), installed_registry())
    resolved = check_run(table)
    unit = "steps" if resolved.settings.steps else "episodes"
    changes[unit] = getattr(resolved.settings, unit)
    jobs, unfinished, finished = _jobs(folder, anchored(table, home), table["seeds"]), [], []
    for job in jobs:
        run = Run(job.directory)
        if not (job.directory / "config.json").exists():
            unfinished.append(job)
            continue
        changed, start = saved_config(run, changes), resume_point(run)
        if start is None or start.manifest[unit] < changes[unit]:
            resumed_config(run, changed, start)
            unfinished.append(job._replace(changes=changes))
        else:
            finished.append(run)
    for run in finished:
        with run.locked():
            sync_summary(run)
    if not unfinished:
        raise InputError(f"Every seed in {folder.directory} has used its budget. Give a higher total as {unit}=N.")
    folder.write_json(PLAN, resolved.to_json())
    _run(unfinished, folder, home, workers, progress)
    return _runs(folder, jobs)


def _runs(folder: Run, jobs: list[Job]) -> list[Run]:
    return [Run(folder.directory / job.directory.name) for job in jobs]


def _jobs(folder: Run, table: Table, seeds: Iterable[int]) -> list[Job]:
    return [Job(folder.path / f"seed-{seed}", table | {"seed": seed, "seeds": None}) for seed in seeds]


def _run(jobs: list[Job], group: Run, home: Path, workers: int, progress: bool) -> None:
    workers = min(workers, len(jobs))
    if workers > 1 and not can_travel(jobs[0]):
        workers = 1
        log.info(
            "The seeds run in this process, one after another, since the config holds a class or function that only "
            "it has. Move that into a module to use every core."
        )
    pool = Pool(jobs, progress)
    pool.run(workers, home)
    folder = group.directory
    if pool.interrupted:
        how = f"msrl_core.resume_seeds({str(folder)!r})" if in_notebook() else f"msrl train --resume {folder}"
        log.info("Interrupted. Go on with: %s", how)
        raise KeyboardInterrupt
    if failed := {name: outcome for name, outcome in sorted(pool.outcomes.items()) if outcome[0] != "done"}:
        name, (_, reason) = next(iter(failed.items()))
        all_refused = [kind for kind, _ in failed.values()] == ["refused"] * len(jobs)
        kept = f" The others are in {folder}." if len(failed) < len(jobs) else ""
        raise (InputError if all_refused else TrainingError)(
            f"{len(failed)} of {len(jobs)} seeds failed: {', '.join(failed)}.{kept} {name}: {reason.splitlines()[0]}"
        )

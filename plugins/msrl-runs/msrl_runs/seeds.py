"""`train_seeds`: one config with several seeds, side by side, in a folder of runs."""

import functools
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from msrl_core import InputError, MsrlError, Run, TrainingError
from msrl_core.api import Overrides, Source
from msrl_core.discovery import installed_registry
from msrl_core.notices import log
from msrl_core.run import RunPath
from msrl_core.utils.callback import Callback, CallbackParam
from msrl_deploy_local.pool import listener, open_pool, worker_count
from msrl_deploy_local.signals import on_interrupt
from msrl_runs.building import check_run, title, with_absolute_paths
from msrl_runs.config.layers import Table, read_layers
from msrl_runs.config.run import upgraded
from msrl_runs.config.settings import read_run
from msrl_runs.directory import PLAN, check_unused, creating, locked, new_directory, write_json
from msrl_runs.display import SECONDS_BETWEEN_REDRAWS, in_notebook, progress_display, result_text
from msrl_runs.recorder import sync_summary
from msrl_runs.resuming import resume_point, resumed_config
from msrl_runs.training import resume, train
from msrl_runs.unsaved import saved_config


class Job(NamedTuple):
    """One seed's run: a new one from `config`, or with `changes` one that goes on."""

    directory: Path
    config: Table
    changes: Table | None = None

    def run(self) -> None:
        """Train it."""
        callbacks = [_ReportProgress(self.directory.name)]
        if self.changes is None:
            train(self.config, (), out=self.directory, callbacks=callbacks, progress=False)
        else:
            resume(self.directory, self.changes, callbacks=callbacks, progress=False)


def train_seeds(
    config: Source, overrides: Overrides, out: RunPath | None, workers: int | None, progress: bool
) -> list[Run]:
    """Implement `msrl_core.train_seeds`."""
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
        write_json(folder, PLAN, resolved.to_json())
    jobs = _jobs(folder, with_absolute_paths(table, home), table["seeds"])
    if progress:
        log.info("Training %s with %d seeds in %s", title(resolved), len(jobs), folder.directory)
    _run(jobs, folder, home, workers, progress)
    return _runs(folder, jobs)


def resume_seeds(folder: RunPath, overrides: Overrides, workers: int | None, progress: bool) -> list[Run]:
    """Implement `msrl_core.resume_seeds`."""
    folder, changes, home = Run(folder), read_layers({}, overrides), Path.cwd()
    if changes.keys() & {"seed", "seeds"}:
        raise InputError("A resumed folder keeps its seeds. Train others into a new --out.")
    workers = worker_count(workers)
    table = upgraded(read_run(folder.directory / PLAN, changes), installed_registry())
    resolved = check_run(table)
    unit = resolved.settings.unit
    changes[unit] = getattr(resolved.settings, unit)
    jobs, unfinished, finished = _jobs(folder, with_absolute_paths(table, home), table["seeds"]), [], []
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
        with locked(run):
            sync_summary(run)
    if not unfinished:
        raise InputError(f"Every seed in {folder.directory} has used its budget. Give a higher total as {unit}=N.")
    write_json(folder, PLAN, resolved.to_json())
    _run(unfinished, folder, home, workers, progress)
    return _runs(folder, jobs)


def _runs(folder: Run, jobs: list[Job]) -> list[Run]:
    return [Run(folder.directory / job.directory.name) for job in jobs]


def _jobs(folder: Run, table: Table, seeds: Iterable[int]) -> list[Job]:
    return [Job(folder.path / f"seed-{seed}", table | {"seed": seed, "seeds": None}) for seed in seeds]


def _run(jobs: list[Job], group: Run, home: Path, workers: int, progress: bool) -> None:
    shares, failed = {job.directory.name: 0.0 for job in jobs}, dict[str, MsrlError]()
    caller, count, folder = threading.current_thread(), min(workers, len(jobs)), group.directory

    def status() -> tuple[float, str]:
        done = sum(share == 1 for share in shares.values()) - len(failed)
        return sum(shares.values()) / len(shares), f"{done} of {len(shares)} seeds done"

    def on_progress(report: dict[str, float]) -> None:
        shares.update(report)
        if threading.current_thread() is caller:
            display.update()

    rehearsal = functools.partial(check_run, jobs[0].config)
    pool = open_pool("seeds", count if count > 1 else 0, home, rehearsal, jobs[0], on_progress)
    try:
        with on_interrupt(), progress_display(status, progress) as display, pool as running:
            for name, failure in running.run(((job.directory.name, job.run) for job in jobs), display.update):
                shares[name] = 1
                if failure:
                    failed[name] = failure
                    log.warning("%s failed: %s", name, failure)
                elif progress:
                    log.info("%s: %s", name, result_text(Run(group.path / name)))
    except KeyboardInterrupt:
        how = f"msrl_core.resume_seeds({str(folder)!r})" if in_notebook() else f"msrl train --resume {folder}"
        log.info("Interrupted. Resume with: %s", how)
        raise
    if failed:
        names, refused = sorted(failed), sum(isinstance(failure, InputError) for failure in failed.values())
        kept = f" The others are in {folder}." if len(failed) < len(jobs) else ""
        raise (InputError if refused == len(jobs) else TrainingError)(
            f"{len(failed)} of {len(jobs)} seeds failed: {', '.join(names)}.{kept} "
            f"{names[0]}: {str(failed[names[0]]).splitlines()[0]}"
        )


class _ReportProgress(Callback):
    def __init__(self, name: str) -> None:
        self._name, self._due = name, 0.0

    def iteration_end(self, params: CallbackParam) -> None:
        if time.monotonic() > self._due:
            self._due = time.monotonic() + SECONDS_BETWEEN_REDRAWS
            listener.get()({self._name: min(params.progress.done, 0.999)})

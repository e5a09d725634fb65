"""`train`: from a short config to a finished run directory."""

import platform
from collections.abc import Iterable
from contextlib import ExitStack
from importlib import metadata
from pathlib import Path
from typing import Any

from msrl_cache.collector import collecting_new_objects
from msrl_core import InputError, Run
from msrl_core.api import Overrides, Source
from msrl_core.config.component import build_component
from msrl_core.discovery import CORE, installed_plugins, installed_registry
from msrl_core.environment import BatchedEnvironment
from msrl_core.errors import explain_failures
from msrl_core.notices import log
from msrl_core.run import RunPath
from msrl_core.state import Checkpoint
from msrl_core.utils.callback import Callback, CallbackManager
from msrl_deploy_local.signals import on_interrupt
from msrl_runs import unsaved
from msrl_runs.building import build_session, title
from msrl_runs.config.layers import RECORDED
from msrl_runs.config.run import RunConfig
from msrl_runs.config.settings import read_run
from msrl_runs.directory import check_unused, explain_disk_full, locked, new_run
from msrl_runs.display import Status, in_notebook
from msrl_runs.offline import record_data
from msrl_runs.recorder import Recorder
from msrl_runs.reload_check import ReloadCheck
from msrl_runs.resuming import resume_point, resumed_config
from msrl_runs.selection import BestPolicy


@collecting_new_objects()
@explain_failures()
def train(
    config: Source, overrides: Overrides, out: RunPath | None, callbacks: Iterable[Callback], progress: bool
) -> Run:
    """Implement `msrl_core.train`."""
    home = Path.cwd()  # Importing or running an environment may change it.
    resolved = RunConfig.resolve(read_run(config, overrides), installed_registry())
    if resolved.settings.seeds:
        raise InputError("The config has several seeds. Call msrl_core.train_seeds, or choose one with seed=N.")
    run = None if out is None else Run(out, home)
    if run:
        check_unused(run)
    return _train(resolved, run, home, callbacks, progress)


@collecting_new_objects()
@explain_failures()
def resume(run: RunPath, overrides: Overrides, callbacks: Iterable[Callback], progress: bool) -> Run:
    """Implement `msrl_core.resume`."""
    run, home = Run(run), Path.cwd()
    changed = unsaved.saved_config(run, overrides)
    with explain_disk_full(run), locked(run):
        start = resume_point(run)
        config = resumed_config(run, changed, start)
        if start is None:
            log.info("%s ended before its first checkpoint, so it starts again from step 0.", run.directory)
        return _train(config, run, home, callbacks, progress, resumed=True, start=start)


def _train(
    config: RunConfig,
    out: Run | None,
    home: Path,
    callbacks: Iterable[Callback],
    progress: bool,
    resumed: bool = False,
    start: Checkpoint | None = None,
) -> Run:
    own = CallbackManager(callbacks).callbacks
    own += [build_component("callback", callback, Callback) for callback in config.settings.callbacks]
    defaults = [entry.load()() for entry in installed_registry().defaults("callback")]  # before the slow imports
    with ExitStack() as stack:
        stack.enter_context(on_interrupt())
        config, session = build_session(config, start, home)
        settings = config.settings
        stack.callback(session.msrl.close)
        env = session.msrl.collect_environment
        run = out if out and resumed else stack.enter_context(new_run(out, title(config, " "), home))
        stack.enter_context(explain_disk_full(run))
        written = {**config.to_json(), RECORDED: _record(config, env)}
        if progress:
            log.info("Training %s in %s", title(config), run.directory)
        if source := env.config.get("mask_source"):
            log.info("Action masks come from %s.", source)
        recorder = Recorder(run, settings, start, written)
        hooks = [*(session.callbacks or ())]
        hooks += [BestPolicy(run, settings, config.algorithm.limits())] if settings.eval.every != 0 else []
        has_own_parts = getattr(session.msrl.tracker, "has_own_parts", False)  # built-in parts need no check
        checks = [ReloadCheck(run, config, session.msrl)] if has_own_parts else []
        hooks += [recorder, *checks, *own, *defaults]
        hooks += [Status("updates" if settings.updates else "steps")] if progress else []
        try:
            params = {"ckpt_path": start.path} if start else None
            session.run(episode=settings.episodes or 0, steps=settings.total_steps, params=params, callbacks=hooks)
        except KeyboardInterrupt:
            if (run.path / "config.json").exists():
                log.info("Interrupted. Resume with: %s", _how_to_resume(run))
            raise
        except Exception as error:
            if recorder.saved_on_failure:
                after = "Fix the cause, then resume" if isinstance(error, InputError) else "Resume"
                log.info(
                    "Saved at step %s. %s with: %s", f"{session.msrl.progress.steps:,}", after, _how_to_resume(run)
                )
            raise
    if not (session.msrl.progress.updates or session.msrl.progress.stopped):
        log.warning("The budget ended before the first update, so nothing was learned. Raise steps.")
    return run


def _how_to_resume(run: Run) -> str:
    again = ", ".join(f'"{key}": ...' for key in run.config[RECORDED][unsaved.KEY])
    if again or in_notebook():
        return f"msrl_core.resume({str(run.directory)!r}{f', {{{again}}}' if again else ''})"
    return f"msrl train --resume {run.directory}"


def _record(config: RunConfig, env: BatchedEnvironment) -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    versions |= {package: metadata.version(package) for package in ("mindspore", "numba", "numpy", CORE)}
    versions |= {plugin.package: plugin.version for plugin in installed_plugins()}
    record = {"versions": versions, "spaces": env.spaces.to_json(), **record_data(config.dataset)}
    return record | unsaved.record(config, env.config)

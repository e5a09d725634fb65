"""`train`: from a short config to a finished run directory."""

import importlib
import platform
from collections.abc import Iterable
from contextlib import ExitStack, closing
from importlib import metadata
from pathlib import Path
from typing import Any

from msrl_core.agent.trainer import has_own_evaluate
from msrl_core.checkpoint import Checkpoint
from msrl_core.config.component import build_component
from msrl_core.config.layers import Overrides, Source, Table
from msrl_core.config.run import RECORDED, RunConfig, read_run
from msrl_core.config.structure import unstructure
from msrl_core.core import Session
from msrl_core.discovery import installed_plugins, installed_registry
from msrl_core.environment import BatchedEnvironment
from msrl_core.environment.monitor import own_info_keys
from msrl_core.errors import InputError
from msrl_core.failures import explain_failures
from msrl_core.notices import log
from msrl_core.process import (
    collecting_new_objects,
    collector_paused,
    mindspore_lock,
    mindspore_settings,
    sparing_imports,
)
from msrl_core.run import proof, unsaved
from msrl_core.run.continuing import OwnVariables, check_start, load_start, resume_point, resumed_config
from msrl_core.run.directory import Run, RunPath, check_unused, needing_room, new_run
from msrl_core.run.display import Status, in_notebook
from msrl_core.run.environments import delegate_normalization, evaluation_environment, open_environment
from msrl_core.run.recorder import Recorder
from msrl_core.run.selection import BestPolicy
from msrl_core.seeding import derive_seed
from msrl_core.signals import interrupt, on_interrupt
from msrl_core.utils.callback import Callback, CallbackManager


@collecting_new_objects()
@explain_failures()
def train(
    config: Source,
    overrides: Overrides = (),
    *,
    out: RunPath | None = None,
    callbacks: Iterable[Callback] = (),
    progress: bool = True,
) -> Run:
    """Train an agent and return its run.

    Args:
        config: A dict, or the path of a TOML, JSON or YAML file.
        overrides: Changes to it, as `{"algorithm.gamma": 0.9}` or `["algorithm.gamma=0.9"]`.
        out: The run's directory, which must be new or empty. By default a new one under runs/.
        callbacks: Hooks into training.
        progress: Whether to show progress on standard error.

    Raises:
        InputError: Something in the config is wrong. No directory has been made.
        KeyboardInterrupt: Training was interrupted, and has been saved.
    """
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
def resume(
    run: RunPath, overrides: Overrides = (), *, callbacks: Iterable[Callback] = (), progress: bool = True
) -> Run:
    """Go on from the last checkpoint of `run`, or without one from step 0. An override of `steps` is the new total."""
    run, home = Run(run), Path.cwd()
    changed = unsaved.saved_config(run, overrides)
    with needing_room(run), run.locked():
        start = resume_point(run)
        config = resumed_config(run, changed, start)
        if start is None:
            log.info("%s ended before its first checkpoint, so it starts again from step 0.", run.directory)
        return _train(config, run, home, callbacks, progress, resumed=True, start=start)


@explain_failures()
def check_run(table: Table, home: Path | None = None) -> RunConfig:
    """Refuse what `train` would refuse before it builds the networks, and return the resolved config.

    Args:
        home: What a relative `init_from` is relative to. By default the working directory.
    """
    home = home or Path.cwd()
    config = RunConfig.resolve(table, installed_registry())
    for callback in config.settings.callbacks:
        build_component("callback", callback, Callback)
    with mindspore_lock, closing(open_environment(config.env, 0, 1)) as env:
        _expand(config.recording(own_info_keys(env)), env, _source(config, home))
    return config


def anchored(table: Table, home: Path) -> Table:
    """Return a config whose `init_from` leads to the same run from any working directory."""
    return table | {"init_from": str(Run(table["init_from"], home).path)} if table.get("init_from") else table


def _train(
    config: RunConfig,
    out: Run | None,
    home: Path,
    callbacks: Iterable[Callback],
    progress: bool,
    resumed: bool = False,
    start: Checkpoint | None = None,
) -> Run:
    own, defaults = CallbackManager(callbacks).callbacks, installed_registry().defaults("callback")
    own += [build_component("callback", callback, Callback) for callback in config.settings.callbacks]
    with ExitStack() as stack:
        stack.enter_context(on_interrupt(interrupt))
        config, session = build_session(config, start, home)
        settings = config.settings
        stack.callback(session.msrl.close)
        env = session.msrl.collect_environment
        run = out if out and resumed else stack.enter_context(new_run(out, title(config, " "), home))
        stack.enter_context(needing_room(run))
        written = {**config.to_json(), RECORDED: _record(config, env)}
        if progress:
            log.info("Training %s in %s", title(config), run.directory)
        if source := env.config.get("mask_source"):
            log.info("Action masks come from %s.", source)
        recorder = Recorder(run, settings, start, written)
        hooks = [*(session.callbacks or ()), *([BestPolicy(run, settings)] if settings.eval.every != 0 else [])]
        hooks += [recorder, *proof.callbacks(run, config, session.msrl), *own, *(entry.load()() for entry in defaults)]
        hooks += [Status()] if progress else []
        try:
            params = {"ckpt_path": start.path} if start else None
            session.run(episode=settings.episodes or 0, steps=settings.steps, params=params, callbacks=hooks)
        except KeyboardInterrupt:
            if (run.path / "config.json").exists():
                log.info("Interrupted. Go on with: %s", _how_to_resume(run))
            raise
        except Exception:
            if recorder.saved_on_failure:
                log.info("Saved at step %s. Go on with: %s", f"{session.msrl.progress.steps:,}", _how_to_resume(run))
            raise
    if not (session.msrl.progress.updates or session.msrl.progress.stopped):
        log.warning("The budget ended before the first update, so nothing was learned. Raise steps.")
    return run


@explain_failures()
@collector_paused()
def build_session(
    config: RunConfig, start: Checkpoint | None = None, home: Path | None = None
) -> tuple[RunConfig, Session]:
    """Build the parts of a run, environments first: a mistake in them is reported before MindSpore is imported.

    The session's own `callbacks` must come before any others. Threads take turns, since importing MindSpore and
    seeding weights involve the whole process.
    """
    settings, source = config.settings, _source(config, home or Path.cwd())
    with mindspore_lock, ExitStack() as unless_built:
        seed, number = derive_seed(settings.seed, "collect_environment"), config.env.number
        with sparing_imports():
            env = open_environment(config.env, seed, 1 if config.deployment else number)
            unless_built.callback(env.close)
            if not start and (delegating := delegate_normalization(config, env)):
                env.close()
                config, env = delegating, open_environment(delegating.env, seed, env.number)
                unless_built.callback(env.close)
            config = config.recording(own_info_keys(env))
            sections = _expand(config, env, source, start)
            trainer = _trainer_class(sections)
            if eval_env := _open_for_evaluation(config, trainer):
                unless_built.callback(eval_env.close)
            if config.algorithm.neural:
                importlib.import_module("mindspore")
        if config.deployment:
            env.close()  # it only showed the spaces
        unless_built.pop_all()
        collect = config.env.section(seed, number) if config.deployment else env
        with mindspore_settings():
            session = Session(
                sections
                | {"collect_environment": collect, "eval_environment": eval_env, "log_info": config.settings.log_info}
                | {"engine": settings.engine if config.algorithm.neural else None, "seed": settings.seed},
                config.deployment,
            )
            if source and not start:
                session.callbacks = [OwnVariables(load_start(source, session.msrl, trainer))]
                config.algorithm.after_loading(session.msrl.policy_and_network)
    return config, session


def _trainer_class(sections: Table) -> Any:
    name = sections.get("trainer", {}).get("type")
    return name and installed_registry().find("trainer", name).load()


def _open_for_evaluation(config: RunConfig, trainer: Any) -> BatchedEnvironment | None:
    """A Trainer's own `evaluate` goes through its actor, which expects as many copies as in training."""
    settings = config.settings
    if settings.eval.every == 0:
        return None
    if has_own_evaluate(trainer):
        return open_environment(config.env, derive_seed(settings.seed, "eval_environment"), config.env.number)
    return evaluation_environment(config.env, settings.eval.episodes)


def _source(config: RunConfig, home: Path) -> Run | None:
    return Run(config.settings.init_from, home) if config.settings.init_from else None


def _expand(config: RunConfig, env: BatchedEnvironment, source: Run | None, start: Checkpoint | None = None) -> Table:
    if not start:
        config.algorithm.start_from(source.config["algorithm"] if source else None)
    config.algorithm.check(env.spaces)
    if trained := Run(start.path.parent.parent) if start else source:
        check_start(trained, env.spaces)
    sections = config.algorithm.expand(env.spaces, config.env.number)
    if config.deployment:
        config.deployment.check(sections | {"collect_environment": config.env.section(0, config.env.number)})
    return sections


def _how_to_resume(run: Run) -> str:
    again = ", ".join(f'"{key}": ...' for key in run.config[RECORDED][unsaved.KEY])
    if again or in_notebook():
        return f"msrl_core.resume({str(run.directory)!r}{f', {{{again}}}' if again else ''})"
    return f"msrl train --resume {run.directory}"


def title(config: RunConfig, link: str = " on ") -> str:
    """Name the algorithm and the environment."""
    names = (config.algorithm_name, unstructure(config.env.name))
    return link.join(names)


def _record(config: RunConfig, env: BatchedEnvironment) -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    versions |= {package: metadata.version(package) for package in ("mindspore", "numba", "numpy")}
    versions |= {plugin.package: plugin.version for plugin in installed_plugins()}
    record = {"versions": versions, "spaces": env.spaces.to_json()}
    return record | unsaved.record(config, env.config)

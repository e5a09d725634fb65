"""`train`: from a short config to a finished run directory."""

import platform
from collections.abc import Iterable
from contextlib import ExitStack, closing
from importlib import metadata
from typing import Any

from msrl_core.agent.trainer import environment_failed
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
from msrl_core.notices import log
from msrl_core.process import collector_paused, old_objects_spared
from msrl_core.run import unsaved
from msrl_core.run.continuing import check_start, load_start, resume_point, resumed_config
from msrl_core.run.directory import Run, RunPath, check_unused, needing_room, new_run
from msrl_core.run.display import Status, in_notebook
from msrl_core.run.environments import evaluation_environment, open_environment
from msrl_core.run.recorder import Recorder, settle
from msrl_core.run.selection import BestPolicy
from msrl_core.seeding import derive_seed
from msrl_core.signals import interrupt, on_interrupt
from msrl_core.utils.callback import Callback, CallbackManager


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
    resolved = RunConfig.resolve(read_run(config, overrides), installed_registry())
    if resolved.settings.seeds:
        raise InputError("The config has several seeds. Call msrl_core.train_seeds, or choose one with seed=N.")
    if out is not None:
        check_unused(out)
    return _train(resolved, out, callbacks, progress)


def resume(
    run: RunPath, overrides: Overrides = (), *, callbacks: Iterable[Callback] = (), progress: bool = True
) -> Run:
    """Go on from the last checkpoint of `run`, or without one from step 0. An override of `steps` is the new total."""
    run = Run(run)
    changed = unsaved.saved_config(run, overrides)
    with needing_room(run), run.locked():
        start = resume_point(run)
        settle(run)  # A kill may have come between a checkpoint and its summary.
        config = resumed_config(run, changed, start)
        if start is None:
            log.info("%s ended before its first checkpoint, so it starts again from step 0.", run.directory)
        return _train(config, run, callbacks, progress, resumed=True, start=start)


def check_run(table: Table) -> RunConfig:
    """Refuse what `train` would refuse before it builds the networks, and return the resolved config."""
    config = RunConfig.resolve(table, installed_registry())
    for callback in config.settings.callbacks:
        build_component("callback", callback, Callback)
    with closing(open_environment(config.env, 0, 1)) as env:
        _expand(config.recording(own_info_keys(env)), env, config.settings.init_from)
    return config


def _train(
    config: RunConfig,
    out: RunPath | None,
    callbacks: Iterable[Callback],
    progress: bool,
    resumed: bool = False,
    start: Checkpoint | None = None,
) -> Run:
    own, defaults = CallbackManager(callbacks).callbacks, installed_registry().defaults("callback")
    own += [build_component("callback", callback, Callback) for callback in config.settings.callbacks]
    with ExitStack() as stack:
        stack.enter_context(on_interrupt(interrupt))
        with collector_paused():
            config, session = build_session(config, start)
            stack.enter_context(old_objects_spared())
        settings = config.settings
        stack.callback(session.msrl.close)
        env = session.msrl.collect_environment
        label = title(config, " ")
        run = Run(out) if out and resumed else stack.enter_context(new_run(out, label))
        stack.enter_context(needing_room(run))
        run.write_json("config.json", {**config.to_json(), RECORDED: _record(config, env)})
        if progress:
            log.info("Training %s in %s", title(config), run.directory)
        if source := env.config.get("mask_source"):
            log.info("Action masks come from %s.", source)
        hooks: list[Callback] = [BestPolicy(run, settings)] if settings.eval.every != 0 else []
        hooks += [Recorder(run, settings, start), *own, *(entry.load()() for entry in defaults)]
        hooks += [Status()] if progress else []
        try:
            params = {"ckpt_path": start.path} if start else None
            session.run(episode=settings.episodes or 0, steps=settings.steps, params=params, callbacks=hooks)
        except KeyboardInterrupt:
            if run.checkpoints.all("step"):
                log.info("Interrupted. Go on with: %s", _how_to_resume(run))
            raise
        except Exception:
            if environment_failed(session.msrl) and (saved := run.checkpoints.all("step")):
                log.info("Saved at step %s. Go on with: %s", f"{saved[-1].steps:,}", _how_to_resume(run))
            raise
    if not session.msrl.progress.updates:
        log.warning("The budget ended before the first update, so nothing was learned. Raise steps.")
    return run


@collector_paused()
def build_session(config: RunConfig, start: Checkpoint | None = None) -> tuple[RunConfig, Session]:
    """Build the parts of a run, environments first: a mistake in them is reported before MindSpore is imported."""
    settings = config.settings
    with ExitStack() as unless_built:
        seed, number = derive_seed(settings.seed, "collect_environment"), config.env.number
        env = open_environment(config.env, seed, 1 if config.deployment else number)
        unless_built.callback(env.close)
        config = config.recording(own_info_keys(env))
        sections = _expand(config, env, start.path.parent.parent if start else settings.init_from)
        eval_env = None if settings.eval.every == 0 else evaluation_environment(config.env, settings.eval.episodes)
        if eval_env:
            unless_built.callback(eval_env.close)
        if config.deployment:
            env.close()  # it only showed the spaces
        unless_built.pop_all()
    collect = config.env.section(seed, number) if config.deployment else env
    session = Session(
        sections
        | {"collect_environment": collect, "eval_environment": eval_env, "log_info": config.settings.log_info}
        | {"engine": settings.engine if config.algorithm.neural else None, "seed": settings.seed},
        config.deployment,
    )
    if settings.init_from and not start:
        load_start(Run(settings.init_from), session.msrl)
    return config, session


def _expand(config: RunConfig, env: BatchedEnvironment, source: RunPath | None) -> Table:
    config.algorithm.check(env.spaces)
    if source:
        check_start(Run(source), env.spaces)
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
    record = {"versions": versions, "spaces": env.spaces.to_json(), "env_config": unstructure(env.config)}
    return record | {unsaved.KEY: unsaved.unsaved_keys(config)}

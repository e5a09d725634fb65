"""`train`: from a short config to a finished run directory."""

import platform
from collections.abc import Iterable
from contextlib import ExitStack
from importlib import metadata
from typing import Any

from msrl_core.checkpoint import Checkpoint
from msrl_core.config.component import build_component
from msrl_core.config.layers import Overrides, Source, read_layers
from msrl_core.config.run import RECORDED, RunConfig
from msrl_core.config.structure import unstructure
from msrl_core.core import Session
from msrl_core.discovery import installed_plugins, installed_registry
from msrl_core.environment import BatchedEnvironment
from msrl_core.notices import log
from msrl_core.run.continuing import check_start, load_start, resumed_config
from msrl_core.run.directory import Run, RunPath, check_unused, create_run
from msrl_core.run.display import progress_display
from msrl_core.run.environments import evaluation_environment, open_environment
from msrl_core.run.recorder import Recorder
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
    resolved = RunConfig.resolve(read_layers(config, overrides), installed_registry())
    if out is not None:
        check_unused(out)
    return _train(resolved, out, None, callbacks, progress)


def resume(
    run: RunPath, overrides: Overrides = (), *, callbacks: Iterable[Callback] = (), progress: bool = True
) -> Run:
    """Go on from the last checkpoint of `run`. An override of `steps` is the new total."""
    run = Run(run)
    saved = run.config
    with run.locked():
        start = run.checkpoints.find("last")
        return _train(resumed_config(saved, overrides, start), run, start, callbacks, progress)


def _train(
    config: RunConfig, out: RunPath | None, start: Checkpoint | None, callbacks: Iterable[Callback], progress: bool
) -> Run:
    settings, defaults = config.settings, installed_registry().defaults("callback")
    own = CallbackManager(callbacks).callbacks + [build_component("callback", c, Callback) for c in settings.callbacks]
    with ExitStack() as stack:
        stack.enter_context(on_interrupt(interrupt))
        session = _build_session(config, start)
        stack.callback(session.msrl.close)
        env = session.msrl.collect_environment
        if start:
            run = Run(start.path.parent.parent)
        else:
            run = create_run(out, _title(config).replace(" on ", " "))
            stack.enter_context(run.locked())
        run.write_json("config.json", {**config.to_json(), RECORDED: _record(env)})
        if progress:
            log.info("Training %s in %s", _title(config), run.directory)
        if source := env.config.get("mask_source"):
            log.info("Action masks come from %s.", source)
        hooks: list[Callback] = [BestPolicy(run, settings)] if settings.eval.every != 0 else []
        hooks += [Recorder(run, settings, start), *own, *(entry.load()() for entry in defaults)]
        hooks += [progress_display()] if progress else []
        try:
            params = {"ckpt_path": start.path} if start else None
            session.run(episode=settings.episodes or 0, steps=settings.steps, params=params, callbacks=hooks)
        except KeyboardInterrupt:
            if run.checkpoints.all("step"):
                log.info("Interrupted. Go on with: msrl train --resume %s", run.directory)
            raise
    if not session.msrl.progress.updates:
        log.warning("The budget ended before the first update, so nothing was learned. Raise steps.")
    return run


def _build_session(config: RunConfig, start: Checkpoint | None) -> Session:
    """Build the environments first: a mistake in them is reported before MindSpore is imported."""
    settings = config.settings
    with ExitStack() as unless_built:
        env = open_environment(config.env, derive_seed(settings.seed, "collect_environment"), config.env.number)
        unless_built.callback(env.close)
        config.algorithm.check(env.spaces)
        source = (start and start.path.parent.parent) or settings.init_from
        if source:
            check_start(Run(source), env.spaces)
        eval_env = None if settings.eval.every == 0 else evaluation_environment(config.env, settings.eval.episodes)
        if eval_env:
            unless_built.callback(eval_env.close)
        sections = config.algorithm.expand(env.spaces, env.number)
        unless_built.pop_all()
    session = Session(
        sections
        | {"collect_environment": env, "eval_environment": eval_env, "log_info": settings.log_info}
        | {"engine": settings.engine if config.algorithm.neural else None, "seed": settings.seed}
    )
    if settings.init_from and not start:
        load_start(Run(settings.init_from), session.msrl)
    return session


def _title(config: RunConfig) -> str:
    names = (config.algorithm_name, unstructure(config.env.name))
    return " on ".join(names)


def _record(env: BatchedEnvironment) -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    versions |= {package: metadata.version(package) for package in ("mindspore", "numba", "numpy")}
    versions |= {plugin.package: plugin.version for plugin in installed_plugins()}
    return {"versions": versions, "spaces": env.spaces.to_json(), "env_config": unstructure(env.config)}

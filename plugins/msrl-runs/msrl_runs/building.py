"""Builds the session that a resolved config describes."""

import importlib
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import attrs

from msrl_cache.collector import collector_paused, sparing_imports
from msrl_core import InputError, Run
from msrl_core.config.component import build_component
from msrl_core.core import Session
from msrl_core.discovery import installed_registry
from msrl_core.environment import BatchedEnvironment
from msrl_core.errors import explain_failures
from msrl_core.imports import mindspore_lock
from msrl_core.notices import log
from msrl_core.seeding import derive_seed
from msrl_core.state import Checkpoint
from msrl_core.utils.callback import Callback
from msrl_evaluation.monitor import own_info_keys
from msrl_runs.config.layers import Table
from msrl_runs.config.plain import unstructure
from msrl_runs.config.run import RunConfig
from msrl_runs.continuing import OwnVariables, check_spaces, check_start, load_start
from msrl_runs.environments import delegate_normalization, evaluation_environment, open_environment

__all__ = ["build_session", "check_run", "title", "with_absolute_paths"]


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
        if config.settings.eval.env:
            _checked_for_evaluation(open_environment(config.eval_env(), 0, 1), env).close()
    return config


def with_absolute_paths(table: Table, home: Path) -> Table:
    """Return a config whose `init_from` leads to the same run from any working directory."""
    return table | {"init_from": str(Run(table["init_from"], home).path)} if table.get("init_from") else table


@explain_failures()
@collector_paused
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
            if not config.deployment and env.number != number:
                log.info("The environment makes its own %d copies, so that is env.number.", env.number)
                config = attrs.evolve(config, env=attrs.evolve(config.env, number=env.number))
            config = config.recording(own_info_keys(env))
            sections = _expand(config, env, source, start)
            trainer = _trainer_class(sections)
            if eval_env := _open_for_evaluation(config, trainer, env):
                unless_built.callback(eval_env.close)
            if config.algorithm.neural:
                importlib.import_module("mindspore")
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
        if source and not start:
            with session.msrl.engine_context():
                session.callbacks = [OwnVariables(load_start(source, session.msrl, trainer))]
                config.algorithm.after_loading(session.msrl.policy_and_network)
    return config, session


def _trainer_class(sections: Table) -> Any:
    name = sections.get("trainer", {}).get("type")
    return name and installed_registry().find("trainer", name).load()


def _open_for_evaluation(config: RunConfig, trainer: Any, training: BatchedEnvironment) -> BatchedEnvironment | None:
    """A Trainer's own `evaluate` goes through its actor, which expects as many copies as in training."""
    settings = config.settings
    if settings.eval.every == 0:
        return None
    if hasattr(trainer, "has_own_evaluate") and trainer.has_own_evaluate():
        env = open_environment(config.eval_env(), derive_seed(settings.seed, "eval_environment"), config.env.number)
    else:
        env = evaluation_environment(config.eval_env(), settings.eval.episodes)
    return _checked_for_evaluation(env, training)


def _checked_for_evaluation(env: BatchedEnvironment, training: BatchedEnvironment) -> BatchedEnvironment:
    with ExitStack() as unless_fit:
        unless_fit.callback(env.close)
        check_spaces(training.spaces, env.spaces, "env has", "eval.env")
        if (env.spaces.mask is None) != (training.spaces.mask is None):
            raise InputError("Only one of env and eval.env gives action masks. Give them in both, or in neither.")
        unless_fit.pop_all()
    return env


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


def title(config: RunConfig, link: str = " on ") -> str:
    """Name the algorithm and the environment."""
    names = (config.algorithm_name, unstructure(config.env.name))
    return link.join(names)

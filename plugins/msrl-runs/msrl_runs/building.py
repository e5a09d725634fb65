"""Builds the session that a resolved config describes."""

import functools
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
from msrl_runs.config.data import anchored
from msrl_runs.config.layers import Table
from msrl_runs.config.plain import unstructure
from msrl_runs.config.run import RunConfig
from msrl_runs.curriculum import Curriculum
from msrl_runs.environments import delegate_normalization, evaluation_environment, open_environment
from msrl_runs.init_from import OwnVariables, load_start
from msrl_runs.loading import copy_policy
from msrl_runs.metric import check_metric
from msrl_runs.offline import check_same_data, with_data
from msrl_runs.spaces import check_spaces, check_start

__all__ = ["build_session", "check_run", "title", "with_absolute_paths"]


@explain_failures()
def check_run(table: Table, home: Path | None = None) -> RunConfig:
    """Validate a config as `train` does before it builds the networks, and return the resolved config.

    Args:
        home: What a relative `init_from` is relative to. By default the working directory.
    """
    home = home or Path.cwd()
    config = RunConfig.resolve(table, installed_registry())
    for callback in config.settings.callbacks:
        build_component("callback", callback, Callback)
    with mindspore_lock, ExitStack() as stack:
        given = stack.enter_context(closing(open_environment(config.env, 0, 1))) if config.env else None
        config, env = with_data(config, given)
        _expand(_recording(config, env), env, _source(config, home))
        if config.settings.eval.env:
            _checked_for_evaluation(open_environment(config.eval_env(), 0, 1), env).close()
    return config


def with_absolute_paths(table: Table, home: Path) -> Table:
    """Return a config whose `init_from` and `data` lead to the same files from any working directory."""
    table = table | {"data": anchored(table["data"], home)} if table.get("data") else table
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
        seed = derive_seed(settings.seed, "collect_environment")
        curriculum = Curriculum(config, start)
        with sparing_imports():
            config, given = _open_for_training(config, curriculum, seed, unless_built, resumed=bool(start))
            config, env = with_data(config, given)
            if start:
                check_same_data(Run(start.path.parent.parent), config.dataset)
            config = _recording(config, env)
            sections = _expand(config, env, source, start)
            trainer = _trainer_class(sections)
            if eval_env := _open_for_evaluation(config, trainer, env):
                unless_built.callback(eval_env.close)
            if config.algorithm.neural:
                importlib.import_module("mindspore")
        if given and (config.deployment or given is not env):
            given.close()  # it only showed the spaces
        unless_built.pop_all()
        remote = config.env and config.deployment and curriculum.environment(config.env).section(seed, config.copies)
        session = Session(
            sections
            | {"collect_environment": remote or env, "eval_environment": eval_env}
            | {"log_info": config.settings.log_info}
            | {"engine": settings.engine if config.algorithm.neural else None, "seed": settings.seed}
            | {"data": config.dataset, "held_out": config.held_out},
            config.deployment,
        )
        session.callbacks = callbacks = list[Callback]([curriculum])
        copy = functools.partial(copy_policy, sections["policy_and_network"], session.msrl)
        asked = (each.config.get("callback") for each in (env, eval_env) if each)
        callbacks += [build_component("callback", name, Callback, copy) for name in dict.fromkeys(asked) if name]
        if source and not start:
            with session.msrl.engine_context():
                callbacks.append(OwnVariables(load_start(source, session.msrl, trainer, config.algorithm)))
                config.algorithm.after_loading(session.msrl.policy_and_network)
    return config, session


def _open_for_training(
    config: RunConfig, curriculum: Curriculum, seed: int, stack: ExitStack, resumed: bool
) -> tuple[RunConfig, BatchedEnvironment | None]:
    """Return the config, with what the environment decides for itself, and the environment, which `stack` closes."""
    if not config.env:
        return config, None
    env = open_environment(curriculum.environment(config.env), seed, 1 if config.deployment else config.copies)
    stack.callback(env.close)
    if not resumed and (delegating := delegate_normalization(config, env)):
        assert delegating.env
        env.close()
        config, env = delegating, open_environment(curriculum.environment(delegating.env), seed, env.number)
        stack.callback(env.close)
    if config.env and not config.deployment and env.number != config.copies:
        log.info("The environment makes its own %d copies, so that is env.number.", env.number)
        config = attrs.evolve(config, env=attrs.evolve(config.env, number=env.number))
    return config, env


def _recording(config: RunConfig, env: BatchedEnvironment) -> RunConfig:
    recording = config.recording(own := own_info_keys(env), env.config.get("computed", ()))
    if config.env and config.settings.eval.every != 0:
        check_metric(config.eval_env(), recording.settings, (*own, *config.settings.log_info))
    return recording


def _trainer_class(sections: Table) -> Any:
    name = sections.get("trainer", {}).get("type")
    return name and installed_registry().find("trainer", name).load()


def _open_for_evaluation(config: RunConfig, trainer: Any, training: BatchedEnvironment) -> BatchedEnvironment | None:
    """A Trainer's own `evaluate` goes through its actor, which expects as many copies as in training."""
    settings = config.settings
    if settings.eval.every == 0 or config.held_out:
        return None
    if hasattr(trainer, "has_own_evaluate") and trainer.has_own_evaluate():
        env = open_environment(config.eval_env(), derive_seed(settings.seed, "eval_environment"), config.copies)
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
        check_start(trained, env.spaces, config.algorithm.adapts_weights)
    sections = config.algorithm.expand(env.spaces, config.copies)
    if config.env and config.deployment:
        config.deployment.check(sections | {"collect_environment": config.env.section(0, config.env.number)})
    return sections


def title(config: RunConfig, link: str = " on ") -> str:
    """Return a run's title: its algorithm, and its environment if it has one."""
    return link.join((config.algorithm_name, unstructure(config.env.name) if config.env else "data"))

"""`evaluate`: scores the agent of a run."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import attrs

from msrl_core import InputError, Run
from msrl_core.agent import Evaluation
from msrl_core.api import Overrides
from msrl_core.config.structure import structure
from msrl_core.discovery import installed_registry
from msrl_core.environment import BatchedEnvironment, Spaces
from msrl_core.errors import explain_failures
from msrl_core.notices import log
from msrl_core.run import RunPath
from msrl_core.seeding import derive_seed
from msrl_deploy_local.signals import on_interrupt
from msrl_evaluation.evaluator import make_evaluator
from msrl_runs.config.data import DataChoice
from msrl_runs.config.environment import EnvironmentChoice, laid_over
from msrl_runs.config.layers import RECORDED, Table, read_layers
from msrl_runs.config.run import resolve_algorithm
from msrl_runs.config.settings import EvalSettings, RunSettings
from msrl_runs.environments import evaluation_environment
from msrl_runs.loading import load
from msrl_runs.metric import check_metric
from msrl_runs.offline import LoggedEnvironment
from msrl_runs.spaces import check_playable
from msrl_runs.unsaved import saved_config
from msrl_runs.viewing import open_viewers, watcher

__all__ = [
    "EvaluationPlan",
    "evaluation_plan",
    "has_environment",
    "observation_source",
    "open_for_scoring",
    "run_environment",
]


class EvaluationPlan(NamedTuple):
    """Where and how a run is scored: the environment, the `eval` table, the `info` keys to report, and the limits."""

    env: EnvironmentChoice
    settings: EvalSettings
    info_keys: tuple[str, ...]
    limits: Mapping[str, float]


def evaluation_plan(run: Run, changes: Table, episodes: int | None = None) -> EvaluationPlan:
    """Return how to score `run`. Its environment is `env`, then `eval.env`, then the `env` of `changes`."""
    if unused := changes.keys() - {"env", "engine", "algorithm", "log_info", "eval"}:
        raise InputError(f"{min(unused)} has no effect on evaluation. Override env.*, or use --episodes or --seed.")
    config = saved_config(run, changes, ["algorithm", "env", "eval"])
    asked = structure(RunSettings, {"eval": changes.get("eval", {})}).eval.episodes
    table = {**config["eval"], "episodes": asked if episodes is None else episodes}
    limits = resolve_algorithm(config["algorithm"], installed_registry()).limits()
    settings = structure(RunSettings, {"log_info": config["log_info"], "eval": table}).recording((), limits)
    choice = _environment(config["env"], settings.eval.env or {}, changes.get("env", {}))
    if "metric" in changes.get("eval", {}):
        check_metric(choice, settings, config["log_info"])
    if episodes is None and "episodes" not in changes.get("eval", {}):
        episodes = getattr(choice.entry.load_config(), "default_episodes", asked)
        settings = attrs.evolve(settings, eval=attrs.evolve(settings.eval, episodes=episodes))
    return EvaluationPlan(choice, settings.eval, settings.log_info, limits)


@explain_failures()
@on_interrupt()
def evaluate(
    run: RunPath,
    overrides: Overrides,
    episodes: int | None,
    checkpoint: str,
    seed: int,
    render: bool,
    video: RunPath | None,
    overwrite: bool,
) -> Evaluation:
    """Implement `msrl_core.evaluate`."""
    run, video = Run(run), None if video is None else Path(video).absolute()  # an environment may change directory
    changes = read_layers({}, overrides)
    choice, settings, info_keys, limits = evaluation_plan(run, changes, episodes)
    run.checkpoints.find(checkpoint)
    with ExitStack() as stack:
        viewers = open_viewers(stack, render, video, overwrite)
        if viewers:
            choice = attrs.evolve(choice, settings=choice.settings | choice.entry.load().render_settings)
        env = stack.enter_context(closing(open_for_scoring(run, choice, 1 if viewers else settings.episodes, seed)))
        watch = watcher(env, viewers) if viewers else None
        agent, info_keys = load(run, changes, checkpoint=checkpoint), (*env.config.get("log_info", ()), *info_keys)
        evaluator = make_evaluator(agent, env, derive_seed(seed, "scoring"), list(dict.fromkeys(info_keys)))
        result = evaluator(settings.episodes, settings.max_steps, watch, settings.summed(limits, info_keys))
    if result.unfinished:
        log.info("%d episodes were truncated after %d steps (eval.max_steps).", result.unfinished, max(result.lengths))
    return result


def run_environment(run: RunPath, overrides: Overrides, copies: int) -> BatchedEnvironment:
    """Build the environment that `run` trained in, with at most `copies` copies. The caller closes it."""
    changes = read_layers({}, overrides)
    config = saved_config(Run(run), changes, ["env"])
    return open_for_scoring(Run(run), _environment(config["env"], changes.get("env", {})), copies)


def has_environment(run: RunPath, overrides: Overrides) -> bool:
    """Return whether `run` or the overrides name an environment. An offline run may have none."""
    return bool(Run(run).config["env"]["type"] or "env" in read_layers({}, overrides))


def observation_source(run: RunPath, overrides: Overrides, copies: int) -> BatchedEnvironment:
    """As `run_environment`, but without an environment the copies play back the run's data, whatever the actions."""
    if has_environment(run, overrides):
        return run_environment(run, overrides, copies)
    table = saved_config(Run(run), overrides, ["data"])["data"]
    spaces = Spaces.from_json(Run(run).config[RECORDED]["spaces"])
    return LoggedEnvironment(DataChoice.resolve(table, installed_registry()).read(spaces), spaces, {}, copies)


def open_for_scoring(run: Run | None, choice: EnvironmentChoice, copies: int, seed: int = 0) -> BatchedEnvironment:
    """Build at most `copies` copies, if their spaces fit `run`. The caller closes them."""
    with ExitStack() as stack:
        env = stack.enter_context(closing(evaluation_environment(choice, copies, seed)))
        if run:
            check_playable(run, env.spaces, by_key=True)
        stack.pop_all()
    return env


def _environment(table: Table, *layers: Table) -> EnvironmentChoice:
    registry = installed_registry()
    for changes in layers:
        table = laid_over(table, changes, registry)
    if table["type"] is None:
        raise InputError(
            "The run was trained from data, with no environment to play in. Name one with env=NAME, "
            "or estimate its value from logs with msrl eval RUN --data LOGS."
        )
    return EnvironmentChoice.resolve(table, registry)

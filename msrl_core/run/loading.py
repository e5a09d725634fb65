"""`load` and `evaluate`: using what a run left."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import attrs

from msrl_core import state
from msrl_core.agent import TrainedAgent
from msrl_core.agent.evaluation import Evaluation, Evaluator
from msrl_core.config.layers import Overrides, Table, read_layers
from msrl_core.config.run import (
    RECORDED,
    EnvironmentChoice,
    EvalSettings,
    RunSettings,
    find_environment,
    resolve_algorithm,
)
from msrl_core.config.structure import structure
from msrl_core.core.networks import PolicyState, build_engine, build_networks, trained_agent
from msrl_core.discovery import installed_registry
from msrl_core.engine import mindspore_lock
from msrl_core.environment import BatchedEnvironment, Spaces
from msrl_core.errors import InputError
from msrl_core.failures import explain_failures
from msrl_core.notices import log
from msrl_core.process import mindspore_settings
from msrl_core.run.continuing import check_start
from msrl_core.run.directory import Run, RunPath
from msrl_core.run.environments import evaluation_environment
from msrl_core.run.unsaved import saved_config, saved_env_config
from msrl_core.run.viewing import open_viewers, watcher
from msrl_core.seeding import derive_seed
from msrl_core.signals import interrupt, on_interrupt


@explain_failures()
@on_interrupt(interrupt)
def load(run: RunPath, overrides: Overrides = (), *, checkpoint: str = "best") -> TrainedAgent:
    """Return the agent of a run. Only its policy file is read, and its environment is not imported.

    Args:
        run: The run's directory.
        overrides: Changes to its config: `engine`, or a class that cannot be imported, as `algorithm.network`.
        checkpoint: `best`, `last`, or the name of a folder under checkpoints/.
    """
    return rebuild(Run(run), overrides, checkpoint)[1]


def rebuild(run: Run, overrides: Overrides, checkpoint: str) -> tuple[Any, TrainedAgent]:
    """Return the `policy_and_network` of a checkpoint, built as training built it, and the agent that acts with it."""
    registry = installed_registry()
    saved = run.config
    found = run.checkpoints.find(checkpoint)
    weights, encoding = found.read("policy", encoded=True), found.encoding
    decoder = registry.get("policy", encoding["policy"]) if encoding else None
    if encoding and not decoder:
        raise InputError(f"{run.directory} was written by {encoding['package']}. Install that package to load it.")
    config = saved_config(run, overrides, ["algorithm"])
    algorithm = resolve_algorithm(config["algorithm"], registry)
    spaces, env_config = Spaces.from_json(saved[RECORDED]["spaces"]), saved_env_config(run)
    with mindspore_lock:
        engine = build_engine(config["engine"] if algorithm.neural else None, registry)
        section = algorithm.expand(spaces, saved["env"]["number"])["policy_and_network"]
    seed = derive_seed(saved["seed"], "policy_and_network")
    shared = {"spaces": spaces, "environment_config": env_config, "engine": engine, "seed": seed}
    with mindspore_lock, mindspore_settings():
        networks = build_networks(section, shared, registry)
        if decoder:
            agent = decoder.load()(trained_agent(networks, spaces, engine), weights, encoding)
        else:
            policy = PolicyState(section, env_config)
            policy.add(networks)
            state.restore(policy.parts(), weights)
            agent = trained_agent(networks, spaces, engine)
    agent.env_config = env_config
    return networks, agent


@explain_failures()
@on_interrupt(interrupt)
def evaluate(
    run: RunPath,
    overrides: Overrides = (),
    *,
    episodes: int | None = None,
    checkpoint: str = "best",
    seed: int = 0,
    render: bool = False,
    video: RunPath | None = None,
    overwrite: bool = False,
) -> Evaluation:
    """Score a run's deterministic policy, on other episodes than those that chose its best checkpoint.

    Args:
        run: The run's directory.
        overrides: Changes to `env`, `engine`, `log_info`, `eval.episodes` or `eval.max_steps`, and those of `load`.
        episodes: How many to play. By default the override of `eval.episodes`, or else 10.
        checkpoint: As in `load`.
        seed: Which episodes to play.
        render: Whether to show them in a window.
        video: A `.gif` or `.mp4` file to write them to. Episodes that are shown or written are played by one copy,
            so after the first they are other episodes than without.
        overwrite: Whether `video` may replace a file.
    """
    run, video = Run(run), None if video is None else Path(video).absolute()  # an environment may change directory
    changes = read_layers({}, overrides)
    if unused := changes.keys() - {"env", "engine", "algorithm", "log_info", "eval"}:
        raise InputError(f"{min(unused)} has no effect on evaluation. Override env.*, or use --episodes or --seed.")
    config = saved_config(run, changes, ["algorithm", "env"])
    asked = structure(RunSettings, {"eval": changes.get("eval", {})}).eval.episodes
    settings = structure(EvalSettings, {**config["eval"], "episodes": asked if episodes is None else episodes}, "eval")
    run.checkpoints.find(checkpoint)
    choice = _environment(config["env"], changes.get("env", {}))
    info_keys = structure(RunSettings, {"log_info": config["log_info"]}).log_info
    with ExitStack() as stack:
        viewers = open_viewers(stack, render, video, overwrite)
        if viewers:
            choice = attrs.evolve(choice, settings=choice.settings | choice.entry.load().render_settings)
        env = stack.enter_context(closing(_open(run, choice, 1 if viewers else settings.episodes, seed)))
        watch = watcher(env, viewers) if viewers else None
        evaluator = Evaluator(load(run, changes, checkpoint=checkpoint), env, derive_seed(seed, "scoring"), info_keys)
        result = evaluator(settings.episodes, settings.max_steps, watch)
    if result.unfinished:
        log.info("%d episodes were cut after %d steps (eval.max_steps).", result.unfinished, max(result.lengths))
    return result


def run_environment(run: RunPath, overrides: Overrides, copies: int) -> BatchedEnvironment:
    """Build the environment that `evaluate` would, with at most `copies` copies. The caller closes it."""
    changes = read_layers({}, overrides)
    config = saved_config(Run(run), changes, ["env"])
    return _open(Run(run), _environment(config["env"], changes.get("env", {})), copies)


def _open(run: Run, choice: EnvironmentChoice, copies: int, seed: int = 0) -> BatchedEnvironment:
    with ExitStack() as stack:
        env = stack.enter_context(closing(evaluation_environment(choice, copies, seed)))
        check_start(run, env.spaces)
        stack.pop_all()
    return env


def _environment(table: Table, changes: Table) -> EnvironmentChoice:
    """Another kind of environment, such as a twin for Gymnasium's, is not given the switches of the saved kind."""
    registry = installed_registry()
    if changes.keys() & {"type", "number"}:
        table = table | {"num_proc": changes.get("num_proc", 1)}
    if changes.get("type"):
        config = find_environment(changes["type"], registry)[0].load_config()
        known = {"number", *changes, *(attrs.fields_dict(config) if config else ())}
        table = {key: value for key, value in table.items() if key in known or (value and value is not True)}
    return EnvironmentChoice.resolve(table, registry)

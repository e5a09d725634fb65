"""`load` and `evaluate`: using what a run left."""

from contextlib import closing

from msrl_core import state
from msrl_core.agent import TrainedAgent
from msrl_core.agent.evaluation import Evaluation, Evaluator
from msrl_core.config.layers import Overrides, read_layers
from msrl_core.config.run import RECORDED, EnvironmentChoice, EvalSettings, resolve_algorithm
from msrl_core.config.structure import structure
from msrl_core.core.networks import build_engine, build_networks, network_parts, trained_agent
from msrl_core.discovery import installed_registry
from msrl_core.environment import Spaces
from msrl_core.errors import InputError
from msrl_core.notices import log
from msrl_core.run.continuing import check_start
from msrl_core.run.directory import Run, RunPath
from msrl_core.run.environments import evaluation_environment
from msrl_core.seeding import derive_seed


def load(run: RunPath, overrides: Overrides = (), *, checkpoint: str = "best") -> TrainedAgent:
    """Return the agent of a run. Only its policy file is read, and its environment is not imported.

    Args:
        run: The run's directory.
        overrides: Changes to its config: `engine`, or a class that cannot be imported, as `algorithm.network`.
        checkpoint: `best`, `last`, or the name of a folder under checkpoints/.
    """
    run, registry = Run(run), installed_registry()
    saved = run.config
    weights = run.checkpoints.find(checkpoint).read("policy")
    config = read_layers(saved, overrides)
    algorithm = resolve_algorithm(config["algorithm"], registry)
    spaces, env_config = Spaces.from_json(saved[RECORDED]["spaces"]), saved[RECORDED]["env_config"]
    engine = build_engine(config["engine"] if algorithm.neural else None, registry)
    shared = {"spaces": spaces, "environment_config": env_config, "engine": engine, "seed": saved["seed"]}
    networks = build_networks(algorithm.expand(spaces, saved["env"]["number"])["policy_and_network"], shared, registry)
    state.restore(network_parts(networks), weights)
    agent = trained_agent(networks, spaces, engine)
    agent.env_config = env_config
    return agent


def evaluate(
    run: RunPath, overrides: Overrides = (), *, episodes: int = 10, checkpoint: str = "best", seed: int = 0
) -> Evaluation:
    """Score a run's deterministic policy, on other episodes than those that chose its best checkpoint.

    Args:
        run: The run's directory.
        overrides: Changes to `env`, `engine`, `log_info` or `eval.max_steps`, and those that `load` takes.
        episodes: How many to play.
        checkpoint: As in `load`.
        seed: Which episodes to play.
    """
    run = Run(run)
    overrides = overrides if isinstance(overrides, dict | str) else list(overrides)
    if unused := read_layers({}, overrides).keys() - {"env", "engine", "algorithm", "log_info", "eval"}:
        raise InputError(f"{min(unused)} has no effect on evaluation. Override env.*, or use --episodes or --seed.")
    config = read_layers(run.config, overrides)
    settings = structure(EvalSettings, {**config["eval"], "episodes": episodes}, "eval")
    run.checkpoints.find(checkpoint)
    choice = EnvironmentChoice.resolve(config["env"], installed_registry())
    with closing(evaluation_environment(choice, settings.episodes)) as env:
        check_start(run, env.spaces)
        evaluator = Evaluator(
            load(run, overrides, checkpoint=checkpoint), env, derive_seed(seed, "scoring"), config["log_info"]
        )
        result = evaluator(settings.episodes, settings.max_steps)
    if result.unfinished:
        log.info("%d episodes were cut after %d steps (eval.max_steps).", result.unfinished, max(result.lengths))
    return result

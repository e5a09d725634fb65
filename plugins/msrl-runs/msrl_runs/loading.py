"""`load`: rebuilds the agent of a run."""

import contextlib
from typing import Any

from msrl_core import InputError, Run, state
from msrl_core.api import Overrides
from msrl_core.core import build_engine, build_networks
from msrl_core.discovery import installed_registry
from msrl_core.environment import Spaces
from msrl_core.errors import explain_failures
from msrl_core.imports import mindspore_lock
from msrl_core.run import RunPath
from msrl_core.seeding import derive_seed
from msrl_deploy_local.signals import on_interrupt
from msrl_evaluation.agents import BoundAgent, trained_agent
from msrl_runs.config.layers import RECORDED
from msrl_runs.config.run import resolve_algorithm
from msrl_runs.unsaved import saved_config, saved_env_config
from msrl_state.session import PolicyState

__all__ = ["load"]


@explain_failures()
@on_interrupt()
def load(run: RunPath, overrides: Overrides = (), *, checkpoint: str = "best") -> BoundAgent:
    """Implement `msrl_core.load`."""
    return rebuild(Run(run), overrides, checkpoint)[1]


def rebuild(run: Run, overrides: Overrides, checkpoint: str) -> tuple[Any, BoundAgent]:
    """Return the `policy_and_network` of a checkpoint, built as training built it, and the agent that acts with it."""
    registry = installed_registry()
    saved = run.config
    found = run.checkpoints.find(checkpoint)
    weights, encoding = found.read("policy"), found.manifest.get("encoding")
    decoder = registry.get("decoder", str(encoding.get("policy"))) if encoding else None
    if encoding and not decoder:
        raise InputError(f"{run.directory} was written by {encoding.get('package')}. Install that package to load it.")
    config = saved_config(run, overrides, ["algorithm"])
    algorithm = resolve_algorithm(config["algorithm"], registry)
    spaces, env_config = Spaces.from_json(saved[RECORDED]["spaces"]), saved_env_config(run)
    with mindspore_lock:
        engine = build_engine(config["engine"] if algorithm.neural else None, registry)
        section = algorithm.expand(spaces, saved["env"]["number"])["policy_and_network"]
    seed = derive_seed(saved["seed"], "policy_and_network")
    shared = {"spaces": spaces, "environment_config": env_config, "engine": engine, "seed": seed}
    with mindspore_lock, engine.context() if engine else contextlib.nullcontext():
        networks = build_networks(section, shared, registry)
        if decoder:
            agent = decoder.load()(trained_agent(networks, spaces, engine), weights, encoding)
        else:
            policy = PolicyState(section, env_config)
            policy.add(networks)
            state.restore(policy.parts(), weights)
            agent = trained_agent(networks, spaces, engine)
    agent.env_config, agent.columns = env_config, saved[RECORDED].get("data", {}).get("columns", ())
    return networks, agent

"""`load`: rebuilds the agent of a run."""

import contextlib
import functools
from collections.abc import Mapping
from typing import Any

from msrl_cache.collector import importing_libraries
from msrl_core import InputError, Run, state
from msrl_core.api import Overrides
from msrl_core.core import MSRL, build_engine, build_networks
from msrl_core.discovery import installed_registry
from msrl_core.environment import Space, Spaces
from msrl_core.errors import explain_failures
from msrl_core.imports import mindspore_lock
from msrl_core.run import RunPath
from msrl_core.seeding import derive_seed
from msrl_deploy_local.signals import on_interrupt
from msrl_evaluation.agents import BoundAgent, trained_agent
from msrl_runs.config.environment import EnvironmentChoice
from msrl_runs.config.layers import RECORDED
from msrl_runs.config.run import resolve_algorithm
from msrl_runs.unsaved import saved_config, saved_env_config
from msrl_state.session import PolicyState

__all__ = ["PolicyCopy", "load"]


class PolicyCopy:
    """A separate instance of a run's networks, into which saved policy weights can be loaded.

    Args:
        shared: The `spaces`, `environment_config`, `engine` and `seed` to build the `policy_and_network` section with.
    """

    def __init__(self, section: Mapping[str, Any], shared: Mapping[str, Any]) -> None:
        self._shared, self._state = shared, PolicyState(section, shared["environment_config"])
        with mindspore_lock:
            self.networks = build_networks(section, shared, installed_registry())
        self._state.add(self.networks)

    @functools.cached_property
    def agent(self) -> BoundAgent:
        """The agent that acts with the weights that were last loaded."""
        return trained_agent(self.networks, self._shared["spaces"], self._shared["engine"])

    def load(self, weights: state.State) -> None:
        """Load weights that `Trainer.policy_state` returned."""
        state.restore(self._state.parts(), weights)


def copy_policy(section: Mapping[str, Any], msrl: MSRL) -> PolicyCopy:
    """Build the networks of a live session once more, on its engine."""
    env, seed = msrl.first_environment, msrl.seed("policy_and_network")
    shared = {"spaces": env.spaces, "environment_config": env.config, "engine": msrl.engine, "seed": seed}
    return PolicyCopy(section, shared)


@explain_failures()
@on_interrupt()
@importing_libraries()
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
        policy = PolicyCopy(section, shared)
        if not decoder:
            policy.load(weights)
        agent = decoder.load()(policy.agent, weights, encoding) if decoder else policy.agent
    agent.env_config, agent.columns = env_config, saved[RECORDED].get("data", {}).get("columns", ())
    if "agents" in env_config and isinstance(spaces.observation, Space):
        agent.adapter = functools.cache(functools.partial(_adapter, run, overrides))
    return policy.networks, agent


def _adapter(run: Run, overrides: Overrides) -> Any:
    """Build the run's environment, which alone knows each agent's own spaces."""
    choice = EnvironmentChoice.resolve(saved_config(run, overrides, ["env"])["env"], installed_registry())
    if not hasattr(cls := choice.entry.load(), "read_agents"):
        raise InputError("The observation is a dict. Pass an array with a row for each agent.")
    with contextlib.closing(cls(choice.section(0, 1)["params"])) as env:
        return env

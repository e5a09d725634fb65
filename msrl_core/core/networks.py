"""Builds the object that owns an algorithm's networks and policies, for training and for `load` alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_core import adoption
from msrl_core.agent.trained import PolicyAgent, TrainedAgent
from msrl_core.engine import Engine, seed_weights
from msrl_core.environment import Space, Spaces
from msrl_core.errors import InputError
from msrl_core.registry import Registry


def build_engine(name: Any, registry: Registry) -> Engine | None:
    """Return the named engine. `auto` is the one that a plugin recommends, or else `mindspore`."""
    if name is None:
        return None
    if str(name).lower() == "auto":
        name = next((entry.name for entry in registry.defaults("engine")), "mindspore")
    return registry.find("engine", name).load()()


def build_networks(section: Mapping[str, Any], shared: Mapping[str, Any], registry: Registry) -> Any:
    """Build a `policy_and_network` section. `shared` holds `spaces`, `engine`, `seed` and `environment_config`."""
    params, spaces = {**shared, **(section.get("params") or {})}, shared["spaces"]
    if isinstance(spaces.observation, Space) and spaces.observation.shape and not params.get("state_space_dim"):
        params["state_space_dim"] = spaces.observation.shape[-1]
    if not params.get("action_space_dim"):
        params["action_space_dim"] = spaces.action.num_values
    cls = adoption.declare_part(registry.find("policy", section["type"]).load())
    if shared["engine"]:
        adoption.install()
        seed_weights(shared["seed"])
    return cls(params)


def network_parts(networks: Any) -> Mapping[str, Any]:
    """Name the state of `networks`: its own `state_parts`, or else each of its Cells and arrays."""
    if hasattr(networks, "state_parts"):
        return networks.state_parts()
    parts = vars(networks).items()
    return {name: part for name, part in parts if isinstance(part, np.ndarray) or hasattr(part, "parameters_and_names")}


def trained_agent(networks: Any, spaces: Spaces, engine: Engine | None) -> TrainedAgent:
    """Return what acts with the live weights of `networks`: its own `trained_agent()`, or its `evaluate_policy`."""
    if hasattr(networks, "trained_agent"):
        return networks.trained_agent()
    if engine is None or not hasattr(networks, "evaluate_policy"):
        raise InputError(f"{type(networks).__name__} cannot be evaluated. Give it a Cell named `evaluate_policy`.")
    return PolicyAgent(spaces, networks.evaluate_policy, engine)

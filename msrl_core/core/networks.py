"""Builds the object that owns an algorithm's networks and policies, for training and for `load` alike."""

from collections.abc import Mapping
from typing import Any

from msrl_core.engine import Engine, seed_weights
from msrl_core.environment import Space
from msrl_core.registry import Registry
from msrl_core.state import StateTracker


def build_engine(name: Any, registry: Registry) -> Engine | None:
    """Return the named engine. `auto` is the installed one with the highest `priority`, or None if there is none."""
    if str(name).lower() == "auto":
        engines = [entry.load() for entry in registry.defaults("engine")]
        return max(engines, key=lambda engine: engine.priority)() if engines else None
    return None if name is None else registry.find("engine", name).load()()


def build_networks(section: Mapping[str, Any], shared: Mapping[str, Any], registry: Registry) -> Any:
    """Build a `policy_and_network` section. `shared` holds `spaces`, `engine`, `seed` and `environment_config`."""
    params, spaces = {**shared, **(section.get("params") or {})}, shared["spaces"]
    if isinstance(spaces.observation, Space) and spaces.observation.shape and not params.get("state_space_dim"):
        params["state_space_dim"] = spaces.observation.shape[-1]
    if not params.get("action_space_dim"):
        params["action_space_dim"] = spaces.action.num_values
    cls = StateTracker.installed().declare(registry.find("policy", section["type"]).load())
    if shared["engine"]:
        seed_weights(shared["seed"])
    return cls(params)

"""Builds the object that owns an algorithm's networks and policies, for training and for `load` alike."""

import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from msrl_core import adoption
from msrl_core.agent.trained import PolicyAgent, TrainedAgent
from msrl_core.engine import Engine, seed_weights
from msrl_core.environment import Environment, Space, Spaces
from msrl_core.errors import InputError
from msrl_core.progress import Progress
from msrl_core.registry import Registry
from msrl_core.state import Stateful
from msrl_core.tracking import KEY, Tracker
from msrl_core.utils.callback import CallbackParam
from msrl_core.walk import SCALARS, is_cell, members, walk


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


class PolicyState:
    """The state of one `policy_and_network` or of several, as a checkpoint's policy file holds it.

    Args:
        section: What they are built from.
        env_config: The `config` of their environment.
    """

    def __init__(self, section: Mapping[str, Any], env_config: Mapping[str, Any]) -> None:
        self.tracker = Tracker(is_apart, settings=_digest([section.get("params"), dict(env_config)]))
        self._named: dict[str, Callable[[], Mapping[str, Any]]] = {}

    def add(self, networks: Any, agent: int = 0) -> None:
        """Note what the networks of an agent hold now."""
        if hasattr(networks, "state_parts"):
            named = networks.state_parts
        else:
            attributes = getattr(networks, "__dict__", {}).items()
            named = {key: each for key, each in attributes if isinstance(each, np.ndarray) or is_cell(each)}.copy
        self._named[f"agent{agent}"] = named
        by_name = getattr(type(networks), "save_state", None) is Stateful.save_state
        self.tracker.track(f"networks{agent or ''}", networks, (lambda: networks) if by_name else named)

    def parts(self) -> dict[str, Any]:
        """Name their own `state_parts`, or else their Cells and arrays, and the tracker of all the rest."""
        named = {agent: parts() for agent, parts in self._named.items()}
        return {**(named if len(named) > 1 else named["agent0"]), KEY: self.tracker}


def is_apart(item: Any) -> bool:
    """Return whether `item` is no part's own, however many refer to it."""
    return isinstance(item, Environment | Engine | Progress | Registry | CallbackParam)


def trained_agent(networks: Any, spaces: Spaces, engine: Engine | None) -> TrainedAgent:
    """Return what acts with the live weights of `networks`: its own `trained_agent()`, or its `evaluate_policy`."""
    if hasattr(networks, "trained_agent"):
        return networks.trained_agent()
    if engine is None or not hasattr(networks, "evaluate_policy"):
        raise InputError(f"{type(networks).__name__} cannot be evaluated. Give it a Cell named `evaluate_policy`.")
    return PolicyAgent(spaces, networks.evaluate_policy, engine)


def _digest(settings: Any) -> int:
    """Return a checksum of the numbers, text and class names in `settings`."""
    values = (
        member for found in walk(settings, lambda it: not is_cell(it.value)) for member in members(found.value).items()
    )
    plain = ((key, getattr(value, "__name__", value)) for key, value in values)
    return zlib.crc32(repr(sorted((key, str(value)) for key, value in plain if isinstance(value, SCALARS))).encode())

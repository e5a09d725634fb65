"""Finds the state of an algorithm's networks and policies."""

import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from msrl_core import Registry
from msrl_core.arrays import is_cell
from msrl_core.engine import Engine
from msrl_core.environment import Environment
from msrl_core.progress import Progress
from msrl_core.state import Stateful
from msrl_core.utils.callback import CallbackParam
from msrl_state.tracking.tracker import KEY, Tracker
from msrl_state.walk import SCALARS, members, walk

__all__ = ["PolicyState", "is_apart"]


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
        if f"agent{agent}" in self._named and not self.tracker.has_users_code:
            return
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


def _digest(settings: Any) -> int:
    """Return a checksum of the numbers, text and class names in `settings`."""
    values = (
        member for found in walk(settings, lambda it: not is_cell(it.value)) for member in members(found.value).items()
    )
    plain = ((key, getattr(value, "__name__", value)) for key, value in values)
    return zlib.crc32(repr(sorted((key, str(value)) for key, value in plain if isinstance(value, SCALARS))).encode())

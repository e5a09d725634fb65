"""Decides what the checkpoints of a session hold."""

import collections
import random
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib.util import find_spec
from typing import Any

import numpy as np

from msrl_core import Registry, state
from msrl_core.arrays import is_cell
from msrl_core.engine import Engine
from msrl_core.environment import Environment
from msrl_core.progress import Progress
from msrl_core.state import State, Stateful, StateTracker
from msrl_core.utils.callback import CallbackParam
from msrl_state import adoption
from msrl_state.authorship import is_library
from msrl_state.tracking.tracker import KEY, Tracker
from msrl_state.walk import SCALARS, members, walk

__all__ = ["PolicyState", "is_apart"]

_IMPORT_PATH = re.compile(r"(\w+)[\w.-]*:(?:[\w.<>]+\.)?([\w<>]+)")


class SessionTracker(StateTracker):
    """Saves what each part names, and through a `Tracker` all else that a user's part holds."""

    _restored: State | None = None

    @staticmethod
    def declare(part: Any) -> Any:
        if "mindspore" in sys.modules:
            adoption.install()
        return adoption.declare_part(part)

    @property
    def has_own_parts(self) -> bool:
        """Whether anything in the networks, or in a tracked part, is a user's code."""
        return self._networks.tracker.has_users_code or self._tracker.has_users_code

    def add_networks(self, networks: Any, section: Mapping[str, Any], agent: int) -> None:
        if not hasattr(self, "_networks"):
            self._networks = PolicyState(section, self.msrl.first_environment.config)
        self._networks.add(networks, agent)

    def add_roles(self) -> None:
        msrl = self.msrl
        apart = {id(msrl), id(self), *(id(env) for _, env in _flat([msrl.collect_environment, msrl.eval_environment]))}
        self._tracker = Tracker(
            lambda item: id(item) in apart or is_apart(item),
            policy=self._networks.tracker,
            repeated=() if getattr(msrl.first_environment, "restorable", False) else ("reset", "restart"),
        )
        for name, part in _flat(self._roles()):
            self._track(name, part, named=True)

    def add_trainer(self, trainer: Any) -> None:
        self._track("trainer", trainer, named=True)

    def add_callbacks(self, callbacks: Iterable[Any]) -> None:
        seen = collections.Counter[str]()
        for callback in (each for each in callbacks if getattr(each, "checkpointed", True)):
            name = type(callback).__name__
            self._track(f"callbacks.{name}{seen[name]}", callback)
            seen[name] += 1
        if self._restored:
            self._tracker.restore_state(self._restored, "callbacks")
            self._restored = None

    def policy_parts(self) -> Mapping[str, Any]:
        return self._networks.parts()

    def training_parts(self, trainer: Any) -> Mapping[str, Any]:
        msrl = self.msrl
        shared = {"progress": msrl.progress, "environment": msrl.collect_environment, "engine": msrl.engine}
        return _stateful(shared | self._roles()) | {"trainer": trainer, KEY: self._tracker}

    def restore_training(self, trainer: Any, saved: State) -> None:
        state.restore(self.training_parts(trainer), saved)
        self._restored = state.section(saved, KEY)

    def _roles(self) -> dict[str, Any]:
        msrl = self.msrl
        return {"buffer": msrl.buffers, "actor": msrl.actors, "learner": msrl.learner, "agent": msrl.agent}

    def _track(self, name: str, part: Any, *, named: bool = False) -> None:
        """Save what `part` holds, and how it changes from now on. Of one that is `named`, save only the rest."""
        if not self._tracker.tracks(name, part):
            adoption.declare_part(type(part))
            self._tracker.track(name, part, lambda: _stateful(part) if named else None)
            if named and not is_library(type(part)):  # it may well draw from the global generators
                self._tracker.track("numpy.random", np.random.mtrand._rand)
                self._tracker.track("random", random._inst)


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
        """Return the networks' `state_parts`, or else their Cells and arrays, and a tracker of their other state."""
        named = {agent: parts() for agent, parts in self._named.items()}
        return {**(named if len(named) > 1 else named["agent0"]), KEY: self.tracker}


def is_apart(item: Any) -> bool:
    """Return whether `item` is shared infrastructure, which is not saved with the parts that refer to it."""
    return isinstance(item, Environment | Engine | Progress | Registry | CallbackParam)


def _digest(settings: Any) -> int:
    """Return a checksum of the numbers, text and class names in `settings`.

    A class equals its import path, and counts by its name alone, since a script's must move to a module to be loaded.
    """
    texts = []
    for found in walk(settings, lambda it: not is_cell(it.value)):
        for key, member in members(found.value).items():
            if isinstance(value := getattr(member, "__name__", member), SCALARS):
                is_argument = isinstance(found.value, Mapping | list | tuple) and key != "type"
                path = _IMPORT_PATH.fullmatch(text := str(value))
                names_class = path and (not is_argument or path[1] in sys.modules or find_spec(path[1]))
                texts.append((key, path[2] if path and names_class else text))
    return zlib.crc32(repr(sorted(texts)).encode())


def _stateful(parts: Any) -> Any:
    """Return a nest of lists and dicts as dicts, with None for each part that cannot be saved."""
    if isinstance(parts, list | dict):
        return {key: _stateful(part) for key, part in members(parts).items()}
    return parts if hasattr(parts, "save_state") else None


def _flat(parts: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the parts in a nest of lists and dicts, each with its path."""
    if isinstance(parts, list | dict):
        for key, part in members(parts).items():
            yield from _flat(part, f"{name}.{key}" if name else key)
    elif parts is not None:
        yield name, parts

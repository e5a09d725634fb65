"""The interface through which a session learns what its checkpoints must hold."""

from collections.abc import Iterable, Mapping
from typing import Any

from msrl_core.discovery import backend, find_backend
from msrl_core.state.parts import State


class StateTracker:
    """Finds the state to save in a session's parts. A plugin implements it, as the backend `tracker`.

    Without one, this base lets training run, and refuses to save rather than leave anything out.
    """

    def __init__(self, msrl: Any) -> None:
        self.msrl = msrl

    @staticmethod
    def installed() -> type["StateTracker"]:
        """Return the class that sessions use."""
        return backend("tracker") if find_backend("tracker") else StateTracker

    @staticmethod
    def declare(part: Any) -> Any:
        """Return `part`, a class that is about to be built as one of an algorithm's parts."""
        return part

    def add_networks(self, networks: Any, section: Mapping[str, Any], agent: int) -> None:
        """Note an agent's `policy_and_network`, as built from `section`, and again once its roles are built."""

    def add_roles(self) -> None:
        """Note the buffers, actors and learners, which have all been built."""

    def add_trainer(self, trainer: Any) -> None:
        """Note the trainer, before it is restored or trains."""

    def add_callbacks(self, callbacks: Iterable[Any]) -> None:
        """Note the callbacks after their `begin`, which resets them, and restore them if training is resumed."""

    def policy_parts(self) -> Mapping[str, Any]:
        """Return the state of the networks and policies, by name."""
        return {}

    def training_parts(self, trainer: Any) -> Mapping[str, Any]:
        """Return all other state by name, in the order in which it must be restored."""
        return backend("tracker")  # which raises the error that says what to install

    def restore_training(self, trainer: Any, saved: State) -> None:
        """Restore the state that `training_parts` returned."""
        self.training_parts(trainer)

"""State as named arrays, and the checkpoints that hold it."""

from msrl_core.state.checkpoint import Checkpoint, Checkpoints
from msrl_core.state.files import DRAFT, atomic_write, to_json
from msrl_core.state.parts import (
    GENERATORS,
    State,
    Stateful,
    cell_parts,
    generator_state,
    pack,
    restore,
    save,
    section,
    set_generator_state,
    storable,
    unpack,
)
from msrl_core.state.tracker import StateTracker

__all__ = [
    "DRAFT",
    "GENERATORS",
    "Checkpoint",
    "Checkpoints",
    "State",
    "StateTracker",
    "Stateful",
    "atomic_write",
    "cell_parts",
    "generator_state",
    "pack",
    "restore",
    "save",
    "section",
    "set_generator_state",
    "storable",
    "to_json",
    "unpack",
]

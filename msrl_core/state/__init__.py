"""State as named arrays, and the checkpoints that hold it."""

from msrl_core.state.checkpoint import Checkpoint, Checkpoints
from msrl_core.state.parts import State, Stateful, cell_parts, pack, restore, save, section, storable, unpack
from msrl_core.state.tracker import StateTracker

__all__ = [
    "Checkpoint",
    "Checkpoints",
    "State",
    "StateTracker",
    "Stateful",
    "cell_parts",
    "pack",
    "restore",
    "save",
    "section",
    "storable",
    "unpack",
]

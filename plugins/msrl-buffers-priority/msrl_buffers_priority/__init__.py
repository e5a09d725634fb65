"""A replay buffer that samples by priority, on a compiled sum tree."""

from typing import TYPE_CHECKING

from msrl_core import lazy_exports

if TYPE_CHECKING:
    from msrl_buffers_priority.buffer import PriorityReplayBuffer

__all__ = ["PriorityReplayBuffer"]
__getattr__ = lazy_exports(__name__, PriorityReplayBuffer="buffer")

MSRL_NAMES_STATE = True

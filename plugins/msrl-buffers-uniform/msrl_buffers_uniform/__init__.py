"""A replay buffer that samples uniformly."""

from typing import TYPE_CHECKING

from msrl_core import lazy_exports

if TYPE_CHECKING:
    from msrl_buffers_uniform.buffer import ReplayBuffer, UniformReplayBuffer

__all__ = ["ReplayBuffer", "UniformReplayBuffer"]
__getattr__ = lazy_exports(__name__, ReplayBuffer="buffer", UniformReplayBuffer="buffer")

MSRL_NAMES_STATE = True

"""Storage for rollouts, in order of time."""

from typing import TYPE_CHECKING

from msrl_core import lazy_exports

if TYPE_CHECKING:
    from msrl_buffers_episode.rollout import RolloutBuffer

__all__ = ["RolloutBuffer"]
__getattr__ = lazy_exports(__name__, RolloutBuffer="rollout")

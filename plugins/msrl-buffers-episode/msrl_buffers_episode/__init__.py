"""Storage for rollouts and episodes, in order of time."""

from typing import TYPE_CHECKING

from msrl_core import lazy_exports

if TYPE_CHECKING:
    from msrl_buffers_episode.episodes import EpisodeBuffer
    from msrl_buffers_episode.rollout import RolloutBuffer

__all__ = ["EpisodeBuffer", "RolloutBuffer"]
__getattr__ = lazy_exports(__name__, EpisodeBuffer="episodes", RolloutBuffer="rollout")

MSRL_NAMES_STATE = True

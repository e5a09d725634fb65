"""Imitation and offline reinforcement learning for msrl."""

from typing import TYPE_CHECKING

from msrl_core import lazy_exports

if TYPE_CHECKING:
    from msrl_algos_offline.estimation.estimate import ValueEstimate, estimate_value

__all__ = ["ValueEstimate", "estimate_value"]
__getattr__ = lazy_exports(__name__, ValueEstimate="estimation.estimate", estimate_value="estimation.estimate")

MSRL_CACHE_GRAPHS = MSRL_NAMES_STATE = True

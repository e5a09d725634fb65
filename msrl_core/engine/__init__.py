"""Engines turn a Cell into a call on arrays. Importing this package does not import MindSpore."""

from msrl_core.engine.base import Bound, Engine, Input, aligned_copy, layout, leaves, regroup
from msrl_core.engine.seeding import seed_weights

__all__ = ["Bound", "Engine", "Input", "aligned_copy", "layout", "leaves", "regroup", "seed_weights"]

"""Engines turn a Cell into a call on arrays. Importing this package does not import MindSpore."""

from msrl_core.engine.base import Bound, Engine, Input
from msrl_core.engine.seeding import seed_weights
from msrl_core.process import mindspore_lock

__all__ = ["Bound", "Engine", "Input", "mindspore_lock", "seed_weights"]

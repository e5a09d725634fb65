"""Engines turn a Cell into a call on arrays."""

from msrl_core.engine.base import Bound, Engine, Input

__all__ = ["Bound", "Engine", "Input"]

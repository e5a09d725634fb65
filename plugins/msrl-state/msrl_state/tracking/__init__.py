"""Saves and restores the state of a user's parts, which nobody has to name."""

from msrl_state.tracking.tracker import KEY, Tracker

__all__ = ["KEY", "Tracker"]

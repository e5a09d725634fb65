"""Saves and restores the state of a user's parts, which nobody has to name."""

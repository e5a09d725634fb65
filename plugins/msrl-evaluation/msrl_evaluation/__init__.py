"""Counts episodes, and plays and scores trained agents."""

MSRL_CACHE_GRAPHS = MSRL_NAMES_STATE = True

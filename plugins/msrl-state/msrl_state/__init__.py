"""Finds the state in users' networks and classes, so that checkpoints hold all of it."""

MSRL_CACHE_GRAPHS = MSRL_NAMES_STATE = True

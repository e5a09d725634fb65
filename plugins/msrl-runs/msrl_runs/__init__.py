"""Trains from a short config into a run directory, and provides the command line."""

MSRL_CACHE_GRAPHS = MSRL_NAMES_STATE = True

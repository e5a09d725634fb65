"""Runs Cells with MindSpore itself, eagerly or compiled, and exports and verifies their graphs."""

MSRL_CACHE_GRAPHS = MSRL_NAMES_STATE = True

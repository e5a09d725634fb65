"""Packs Dict and Tuple actions into one array, and sets attributes of environments."""

MSRL_CACHE_GRAPHS = MSRL_NAMES_STATE = True

"""MADDPG and COMA: algorithms for teams whose central critics see the other agents' actions."""

MSRL_CACHE_GRAPHS = MSRL_NAMES_STATE = True

"""Imitation and offline reinforcement learning for msrl."""

MSRL_CACHE_GRAPHS = MSRL_NAMES_STATE = True

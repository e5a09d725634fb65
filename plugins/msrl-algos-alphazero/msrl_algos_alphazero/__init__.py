"""Gumbel AlphaZero: learns a game from its rules, by self-play with tree search."""

MSRL_CACHE_GRAPHS = MSRL_NAMES_STATE = True

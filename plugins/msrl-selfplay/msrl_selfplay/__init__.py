"""Self-play against a pool of earlier policies, other opponents, and Elo ratings."""

MSRL_CACHE_GRAPHS = MSRL_NAMES_STATE = True

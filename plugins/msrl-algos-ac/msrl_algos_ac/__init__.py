"""Policy-gradient and actor-critic algorithms for msrl."""

MSRL_CACHE_GRAPHS = MSRL_NAMES_STATE = True

"""Policy-gradient and actor-critic algorithms for msrl."""

from pathlib import Path

MSRL_CACHE_GRAPHS = MSRL_NAMES_STATE = True

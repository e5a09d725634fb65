"""Random network distillation, a reward bonus for novel observations."""

MSRL_CACHE_GRAPHS = MSRL_NAMES_STATE = True

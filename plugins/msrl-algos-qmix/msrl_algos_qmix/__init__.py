"""QMIX, VDN and independent Q-learning for teams: one learner with a choice of mixer."""

MSRL_CACHE_GRAPHS = True  # see msrl_core.engine.graph_cache
MSRL_NAMES_STATE = True  # see msrl_core.authorship

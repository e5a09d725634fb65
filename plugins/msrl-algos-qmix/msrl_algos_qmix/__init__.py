"""QMIX, VDN and independent Q-learning for teams: one learner with a choice of mixer."""

MSRL_CACHE_GRAPHS = MSRL_NAMES_STATE = True

"""QMIX, VDN and independent Q-learning for teams: one learner with a choice of mixer."""

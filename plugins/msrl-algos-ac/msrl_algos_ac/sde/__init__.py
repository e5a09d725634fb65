"""Generalised state-dependent exploration (gSDE): Raffin et al. 2021, arXiv:2005.05719."""

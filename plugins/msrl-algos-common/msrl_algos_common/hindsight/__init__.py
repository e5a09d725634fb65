"""Hindsight experience replay: Andrychowicz et al. 2017, arXiv:1707.01495."""

"""Compiled Q-learning and Sarsa for msrl."""

MSRL_NAMES_STATE = True

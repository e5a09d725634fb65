"""Compiled Q-learning and Sarsa for msrl."""

"""Munchausen DQN and the game Catch, for msrl."""

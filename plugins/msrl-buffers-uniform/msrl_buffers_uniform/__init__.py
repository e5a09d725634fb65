"""A replay buffer that samples uniformly."""

"""A replay buffer that samples by priority, on a compiled sum tree."""

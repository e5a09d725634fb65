"""Algorithms that learn from their latest rollout: pg, ac, a2c and ppo."""

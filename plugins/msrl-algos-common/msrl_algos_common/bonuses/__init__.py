"""Reward bonuses: the base class, and how rollouts and replay take them in."""

"""Hindsight replay beside Stable-Baselines3's."""

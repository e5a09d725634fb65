"""Tuning: what it finds, and trials a minute beside Optuna over Stable-Baselines3."""

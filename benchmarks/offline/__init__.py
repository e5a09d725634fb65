"""Offline learning, beside d3rlpy."""

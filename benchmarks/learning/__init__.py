"""Trains every algorithm to its target score. Run it as `python -m benchmarks.learning`."""

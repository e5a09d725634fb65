"""Benchmarks of speed and learning. Each folder is a command: `python -m benchmarks.NAME`."""

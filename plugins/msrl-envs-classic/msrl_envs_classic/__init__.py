"""Compiled, batched twins of Gymnasium's classic tasks."""

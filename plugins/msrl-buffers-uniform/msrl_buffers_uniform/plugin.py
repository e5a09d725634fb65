"""Registers the package with msrl."""

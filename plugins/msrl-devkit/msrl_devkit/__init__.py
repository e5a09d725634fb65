"""Checks environments, and writes plugin packages to start from."""

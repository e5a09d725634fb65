"""Tools for maintaining the repository."""

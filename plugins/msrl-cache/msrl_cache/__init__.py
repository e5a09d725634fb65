"""Shortens start-up: keeps compiled kernels and graphs on disk, and spares the garbage collector."""

MSRL_CACHE_GRAPHS = True

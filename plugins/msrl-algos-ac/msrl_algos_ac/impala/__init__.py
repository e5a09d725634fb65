"""IMPALA: an actor-critic that corrects for stale actors with V-trace."""

"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    summary = "Gumbel AlphaZero: self-play with tree search, for games."
    registry.add("algorithm", "alphazero", "msrl_algos_alphazero.algorithm:AlphaZero", summary=summary)

"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    registry.add("backend", "match_entry", "msrl_selfplay.sources:match_entry")
    registry.add("backend", "match_defaults", "msrl_selfplay.defaults:match_defaults")

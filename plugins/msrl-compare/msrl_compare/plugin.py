"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    summary = "Play runs, rules and random actions on the same episodes."
    registry.add("command", "compare", "msrl_compare.command:compare", summary=summary)

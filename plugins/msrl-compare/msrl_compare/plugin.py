"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    summary = "Compare runs, scripted policies and random play."
    registry.add("command", "compare", "msrl_compare.command:compare", summary=summary)

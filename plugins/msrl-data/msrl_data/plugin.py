"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    registry.add("backend", "data", "msrl_data.reading:read_data", config="msrl_data.config:DataConfig")

"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    registry.add(
        "command",
        "tune",
        "msrl_tune.command:tune",
        summary="Search for the best settings of a config.",
        config="msrl_tune.settings:TuneSettings",
    )

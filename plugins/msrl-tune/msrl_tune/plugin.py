"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    summary, config = "Search for the best hyperparameters.", "msrl_tune.settings:TuneSettings"
    registry.add("command", "tune", "msrl_tune.command:tune", summary=summary, config=config)

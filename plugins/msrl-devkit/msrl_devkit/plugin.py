"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    registry.add("backend", "check", "msrl_devkit.checking:check")
    registry.add("command", "check", "msrl_devkit.check_command:check", summary="Check an environment or a data set.")
    registry.add("command", "new-plugin", "msrl_devkit.new_plugin:new_plugin", summary="Generate a plugin package.")

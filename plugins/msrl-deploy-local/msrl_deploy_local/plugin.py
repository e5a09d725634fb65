"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    registry.add("backend", "environment_workers", "msrl_deploy_local.environments:EnvironmentWorkers")
    registry.add("backend", "memory_limits", "msrl_deploy_local.limits:process_limits")

"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    registry.add("backend", "kernel_cache", "msrl_cache.kernels:KernelCache")
    registry.add("backend", "helper_cache", "msrl_cache.kernels:HelperCache")

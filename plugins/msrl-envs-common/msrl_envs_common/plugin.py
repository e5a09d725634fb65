"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    registry.add("backend", "packed_space", "msrl_envs_common.packing:PackedSpace")
    registry.add("backend", "set_attribute", "msrl_envs_common.attributes:set_attribute")

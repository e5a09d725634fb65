"""Registers the algorithm with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    registry.add(
        "algorithm",
        "droq",
        "msrl_droq.algorithm:DroQ",
        summary="SAC with dropout in the critics, and many updates per step.",
    )

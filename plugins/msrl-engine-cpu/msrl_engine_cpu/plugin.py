"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    registry.add(
        "engine",
        "cpu",
        "msrl_engine_cpu.engine:CpuEngine",
        summary="Runs Cells with precompiled kernels. It is the fastest on a CPU.",
        default=True,
    )

"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    registry.add(
        "engine",
        "cpu",
        "msrl_engine_cpu.engine:CpuEngine",
        summary="Runs Cells as a tape of precompiled kernels; the fastest on a CPU.",
        default=True,
    )

"""Registers the core's own names, through the hook that every plugin uses."""

from msrl_core.discovery import hookimpl
from msrl_core.registry import Registry


@hookimpl
def msrl_register(registry: Registry) -> None:
    registry.add(
        "engine",
        "eager",
        "msrl_core.engine.eager:EagerEngine",
        summary="Calls Cells as they are, for debugging.",
    )
    registry.add("engine", "mindspore", "msrl_core.engine.jit:JitEngine", summary="MindSpore's own compiler, ms.jit.")

"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    registry.add("command", "export", "msrl_compress.commands:export", summary="Export an agent as ONNX, MindIR or C.")
    registry.add("command", "compress", "msrl_compress.commands:compress", summary="Make a run's agent smaller.")
    registry.add(
        "decoder",
        "compressed",
        "msrl_compress.storage:CompressedAgent",
        summary="Reads the weights that `msrl compress` wrote.",
    )

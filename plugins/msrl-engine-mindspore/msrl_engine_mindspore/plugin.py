"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    for name, target, summary in (
        ("eager", "eager:EagerEngine", "Runs Cells without compiling, for debugging."),
        ("mindspore", "jit:JitEngine", "MindSpore's own compiler, ms.jit."),
    ):
        registry.add("engine", name, f"msrl_engine_mindspore.{target}", summary=summary, default=name == "mindspore")

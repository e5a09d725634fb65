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
    for name, target, summary in (
        ("train", "train:train", "Train an agent."),
        ("eval", "evaluate:evaluate", "Score a run."),
        ("check", "check:check", "Explain what is wrong with an environment."),
        ("list", "listing:list_names", "List the names that configs can use."),
        ("describe", "describe:describe", "Show settings, or what a run will use."),
        ("plugins", "plugins:plugins", "Show the installed packages."),
        ("new-plugin", "new_plugin:new_plugin", "Write a plugin package to start from."),
    ):
        registry.add("command", name, f"msrl_core.cli.{target}", summary=summary)

"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    for kind, name, path, summary in (
        ("callback", "report", "callback:Report", "Writes TensorBoard events and curve.png into the run."),
        ("viewer", "video", "video:Video", "Writes the file of `msrl eval --video`."),
        ("viewer", "window", "window:Window", "Opens the window of `msrl eval --render`."),
        ("command", "plot", "command:plot", "Plot the learning curves of runs."),
    ):
        registry.add(kind, name, f"msrl_report.{path}", summary=summary, default=kind == "callback")

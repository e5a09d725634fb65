"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    registry.add(
        "callback",
        "report",
        "msrl_report.callback:Report",
        summary="Writes TensorBoard events and curve.png into the run.",
        default=True,
    )
    registry.add("viewer", "video", "msrl_report.video:Video", summary="Writes the file of `msrl eval --video`.")
    registry.add("viewer", "window", "msrl_report.window:Window", summary="Opens the window of `msrl eval --render`.")
    registry.add("command", "plot", "msrl_report.command:plot", summary="Draw a run's learning curve, or compare runs.")

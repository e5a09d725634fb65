"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    registry.add("backend", "tracker", "msrl_state.session:SessionTracker")
    registry.add("backend", "graceful_stop", "msrl_state.stopping:graceful_stop")

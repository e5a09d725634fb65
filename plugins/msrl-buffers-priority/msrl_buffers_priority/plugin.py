"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    registry.add(
        "buffer", "priority", "msrl_buffers_priority:PriorityReplayBuffer", summary="Prioritized experience replay."
    )

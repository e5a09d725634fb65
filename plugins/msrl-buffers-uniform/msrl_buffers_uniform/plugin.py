"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    registry.add(
        "buffer", "uniform", "msrl_buffers_uniform:UniformReplayBuffer", summary="Replay with uniform sampling."
    )

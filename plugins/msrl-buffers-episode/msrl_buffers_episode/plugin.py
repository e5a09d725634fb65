"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    registry.add(
        "buffer",
        "rollout",
        "msrl_buffers_episode:RolloutBuffer",
        summary="On-policy storage, with shuffled minibatches.",
    )
    registry.add("buffer", "episode", "msrl_buffers_episode:EpisodeBuffer", summary="Replay of whole episodes.")

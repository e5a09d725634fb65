"""Registers the algorithm and the environment with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    registry.add("algorithm", "m-dqn", "msrl_munchausen.algorithm:Munchausen", summary="DQN with a log-policy bonus.")
    registry.add("env", "catch", "msrl_munchausen.catch:Catch", summary="Move a paddle under a falling ball.")

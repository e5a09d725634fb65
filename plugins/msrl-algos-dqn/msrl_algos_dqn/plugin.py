"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    registry.add("algorithm", "dqn", "msrl_algos_dqn.algorithm:DQN", summary="Deep Q-learning, for discrete actions.")

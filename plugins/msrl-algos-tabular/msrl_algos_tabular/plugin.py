"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    module = "msrl_algos_tabular.algorithms"
    registry.add("algorithm", "q-learning", f"{module}:QLearning", summary="A table of the best policy's values.")
    registry.add("algorithm", "sarsa", f"{module}:Sarsa", summary="A table of the exploring policy's values.")

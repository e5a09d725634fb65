"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    module = "msrl_algos_tabular.algorithms"
    registry.add("algorithm", "q-learning", f"{module}:QLearning", summary="Tabular Q-learning (off-policy).")
    registry.add("algorithm", "sarsa", f"{module}:Sarsa", summary="Tabular Sarsa (on-policy).")

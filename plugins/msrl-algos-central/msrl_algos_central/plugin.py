"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    for name, recipe, summary in (
        ("maddpg", "MADDPG", "DDPG for teams, with critics that see every agent's action."),
        ("coma", "COMA", "Policy gradients for teams, with a counterfactual baseline for each agent."),
    ):
        registry.add("algorithm", name, f"msrl_algos_central.algorithms:{recipe}", summary=summary)

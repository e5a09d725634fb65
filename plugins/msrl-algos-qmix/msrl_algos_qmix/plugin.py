"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    for kind, name, path, summary in (
        ("algorithm", "qmix", "algorithms:QMIX", "Q-learning for teams, mixed by a monotonic network."),
        ("algorithm", "vdn", "algorithms:VDN", "Q-learning for teams, whose value is the sum of its agents'."),
        ("algorithm", "iql", "algorithms:IQL", "Independent Q-learning for each agent of a team."),
        ("network", "monotonic-mixer", "mixers:MonotonicMixer", "The mixer of qmix."),
        ("network", "sum-mixer", "mixers:SumMixer", "The mixer of vdn."),
        ("network", "no-mixer", "mixers:NoMixer", "The mixer of iql, which keeps the agents apart."),
    ):
        registry.add(kind, name, f"msrl_algos_qmix.{path}", summary=summary)

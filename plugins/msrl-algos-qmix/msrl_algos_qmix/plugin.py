"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    for kind, name, path, summary in (
        ("algorithm", "qmix", "algorithms:QMIX", "Q-learning for teams, with a monotonic mixing network."),
        ("algorithm", "vdn", "algorithms:VDN", "Q-learning for teams, with the sum of the agents' Q-values."),
        ("algorithm", "iql", "algorithms:IQL", "Independent Q-learning for each agent of a team."),
        ("network", "monotonic-mixer", "mixers:MonotonicMixer", "QMIX's monotonic mixing network."),
        ("network", "sum-mixer", "mixers:SumMixer", "VDN's mixer, which sums the agents' Q-values."),
        ("network", "no-mixer", "mixers:NoMixer", "IQL's mixer, which leaves Q-values separate."),
    ):
        registry.add(kind, name, f"msrl_algos_qmix.{path}", summary=summary)

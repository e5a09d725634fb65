"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    for kind, name, path, summary in (
        ("algorithm", "bc", "algorithms:BC", "Behaviour cloning: copies the logged actions, of any kind."),
        ("algorithm", "td3-bc", "algorithms:TD3BC", "TD3 held near the logged actions, for continuous actions."),
        ("algorithm", "implicit-q", "algorithms:ImplicitQ", "Implicit Q-learning from logs, for any actions."),
        ("algorithm", "cql", "algorithms:CQL", "Conservative Q-learning from logs, discrete or continuous."),
        ("algorithm", "awac", "algorithms:AWAC", "Advantage-weighted actor-critic from logs, for any actions."),
        ("algorithm", "gail", "gail.recipe:GAIL", "Imitates a few demonstrations by acting in the environment."),
        ("backend", "estimate_value", "estimation.estimate:estimate_value", ""),
        ("backend", "demonstrations", "demonstrations:Demonstrations", ""),
        ("actor", "logs", "training:LogActor", "Supplies logged transitions, and takes no action."),
        ("trainer", "offline", "training:OfflineTrainer", "Learns from a data set alone."),
    ):
        registry.add(kind, name, f"msrl_algos_offline.{path}", summary=summary)

"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    for kind, name, path, summary in (
        ("algorithm", "bc", "algorithms:BC", "Behaviour cloning: supervised learning of logged actions."),
        ("algorithm", "td3-bc", "algorithms:TD3BC", "Offline TD3 with a cloning term, for continuous actions."),
        ("algorithm", "implicit-q", "algorithms:ImplicitQ", "Implicit Q-learning: offline, for any action space."),
        ("algorithm", "cql", "algorithms:CQL", "Conservative Q-learning: offline, discrete or continuous."),
        ("algorithm", "awac", "algorithms:AWAC", "Advantage-weighted actor-critic: offline, for any actions."),
        ("algorithm", "gail", "gail.recipe:GAIL", "Adversarial imitation of a few demonstrations."),
        ("backend", "estimate_value", "estimation.estimate:estimate_value", ""),
        ("backend", "demonstrations", "demonstrations:Demonstrations", ""),
        ("actor", "logs", "training:LogActor", "Supplies logged transitions instead of acting."),
        ("trainer", "offline", "training:OfflineTrainer", "The offline loop: learns from a data set alone."),
    ):
        registry.add(kind, name, f"msrl_algos_offline.{path}", summary=summary)

"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    for kind, name, path, summary in (
        ("actor", "policy", "actor:PolicyActor", "Acts for a Model in a batch of copies."),
        ("trainer", "replay", "off_policy:ReplayTrainer", "Learns from replay as it acts."),
    ):
        registry.add(kind, name, f"msrl_algos_common.{path}", summary=summary)

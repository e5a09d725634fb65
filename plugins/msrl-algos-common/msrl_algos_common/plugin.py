"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    registry.add(
        "actor", "policy", "msrl_algos_common.actor:PolicyActor", summary="Acts for a Model in a batch of copies."
    )
    registry.add(
        "trainer", "replay", "msrl_algos_common.off_policy:ReplayTrainer", summary="Learns from replay as it acts."
    )

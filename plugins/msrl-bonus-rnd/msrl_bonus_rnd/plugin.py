"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    path, summary = "distillation:RandomNetworkDistillation", "Random network distillation: rewards novel observations."
    registry.add("bonus", "rnd", f"msrl_bonus_rnd.{path}", summary=summary)

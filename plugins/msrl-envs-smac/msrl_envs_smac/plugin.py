"""Registers the simulator and the real game with msrl."""

from msrl_core import Registry, hookimpl
from msrl_envs_smac.settings import SimulatorConfig


@hookimpl
def msrl_register(registry: Registry) -> None:
    registry.add(
        "env",
        "smac-sim:",
        "msrl_envs_smac:BattleSimulator",
        summary="Simulated SMAC battles: smac-sim:2s3z, or smac-sim:FILE for your own map.",
        config=SimulatorConfig,
    )

"""Registers the simulator and the real game with msrl."""

from msrl_core import Registry, hookimpl
from msrl_envs_smac.settings import GameConfig, SimulatorConfig


@hookimpl
def msrl_register(registry: Registry) -> None:
    summary = "Simulated SMAC battles: smac-sim:2s3z, or smac-sim:FILE for your own map."
    registry.add("env", "smac-sim:", "msrl_envs_smac:BattleSimulator", summary=summary, config=SimulatorConfig)
    summary = "The real StarCraft Multi-Agent Challenge, such as smac:2s3z. It needs the game."
    registry.add("env", "smac:", "msrl_envs_smac:StarCraft2Environment", summary=summary, config=GameConfig)

"""A compiled battle simulator with SMAC's interface, and an adapter to the real game."""

from typing import TYPE_CHECKING

from msrl_core import lazy_exports

if TYPE_CHECKING:
    from msrl_envs_smac.game import StarCraft2Environment
    from msrl_envs_smac.maps import standard_maps
    from msrl_envs_smac.policies import AttackNearest, RandomLegal, win_rate
    from msrl_envs_smac.simulator import BattleSimulator

__all__ = ["AttackNearest", "BattleSimulator", "RandomLegal", "StarCraft2Environment", "standard_maps", "win_rate"]
__getattr__ = lazy_exports(
    __name__,
    AttackNearest="policies",
    BattleSimulator="simulator",
    RandomLegal="policies",
    StarCraft2Environment="game",
    standard_maps="maps",
    win_rate="policies",
)

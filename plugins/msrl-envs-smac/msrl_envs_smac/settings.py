"""The settings of the simulator and of the real game. Those of the reward have SMAC's names and defaults."""

from typing import Any

import attrs

from msrl_core import SettingError, setting


@attrs.frozen(kw_only=True)
class SimulatorConfig:
    max_episode_steps: int | None = setting(
        None, "The time limit of a battle, in steps. By default the map's limit.", at_least=1, below=2**31
    )
    reward_sparse: bool = setting(False, "Reward only the outcome: 1 for a win and -1 for a defeat, before scaling.")
    reward_only_positive: bool = setting(True, "Leave the allies' losses out of the reward.")
    reward_death_value: float = setting(10.0, "The reward for a kill, in hit points.", at_least=0)
    reward_win: float = setting(200.0, "The reward for a win, in hit points.", at_least=0)
    reward_defeat: float = setting(0.0, "The reward for a defeat, in hit points.", at_most=0)
    reward_negative_scale: float = setting(
        0.5, "The weight of the allies' losses, if reward_only_positive is false.", at_least=0
    )
    reward_scale: bool = setting(True, "Scale rewards so that a win totals reward_scale_rate.")
    reward_scale_rate: float = setting(20.0, "The return of a win in which the enemy regains no hit points.", above=0)
    threads: int = setting(
        1,
        "The number of threads that step the environment copies. It does not change the results.",
        at_least=1,
        at_most=256,
    )


@attrs.frozen(kw_only=True)
class GameConfig:
    python: str | None = setting(
        None,
        "The Python interpreter that has the real SMAC package. By default $MSRL_SMAC_PYTHON, or else the current one.",
    )
    sc2_args: dict[str, Any] = setting(attrs.Factory(dict), "Arguments for SMAC's StarCraft2Env.")

    def __attrs_post_init__(self) -> None:
        if self.sc2_args.get("obs_timestep_number"):
            raise SettingError(
                "sc2_args.obs_timestep_number", "makes SMAC's observations longer than it declares. Leave it off."
            )

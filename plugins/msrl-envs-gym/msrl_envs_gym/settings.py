"""The settings of Gymnasium's and PettingZoo's environments."""

from collections.abc import Mapping
from typing import Any, ClassVar

import attrs

from msrl_core import SettingError, setting

NO_LIVES = 'env.episodic_life is set, but the environment gives no info["lives"]. Give it from `step`, or unset that.'


@attrs.frozen(kw_only=True)
class GymConfig:
    former_defaults: ClassVar = {"episodic_life": False}
    """What a stored run that lacks a setting was trained with."""
    agent_side: ClassVar = ("wrappers", "atari_preprocessing", "episodic_life", "normalize_in_agent")
    """The settings of how an agent sees the task, which each run keeps when several are compared."""
    kwargs: dict[str, Any] = setting(attrs.Factory(dict), "Keyword arguments for the environment's constructor.")
    wrappers: tuple[Any, ...] = setting(
        (),
        "The wrappers to apply, innermost first. Each is an import path `module:Class`, or a table with `type` and "
        "its arguments.",
    )
    max_episode_steps: int | None = setting(
        None, "The time limit of an episode, in steps. By default the limit registered with the ID.", at_least=1
    )
    atari_preprocessing: bool = setting(
        True,
        "For Atari IDs, apply the standard preprocessing: random no-op starts, a frame skip of 4, 84x84 greyscale and "
        "a stack of 4 frames.",
    )
    episodic_life: bool = setting(
        False,
        'Treat a drop in info["lives"] as a termination for learning. Logged episodes and returns are still whole '
        "games.",
    )
    normalize_in_agent: bool | None = setting(
        None,
        "Whether the agent takes over the work of NormalizeObservation and NormalizeReward wrappers, so that their "
        "statistics are saved. Training sets this if the environment has either.",
    )
    render: bool = setting(
        False, "Create the environment so that it renders RGB frames. `msrl eval` sets this for --render and --video."
    )

    def __attrs_post_init__(self) -> None:
        for wrapper in self.wrappers:
            target = wrapper.get("type") if isinstance(wrapper, Mapping) else wrapper
            if not (isinstance(target, str) or callable(target)):
                raise SettingError(
                    "wrappers", f"holds {wrapper!r}. Give a path `module:Class`, or a table whose `type` is one."
                )


@attrs.frozen(kw_only=True)
class PettingZooConfig:
    former_defaults: ClassVar = {"discrete_masks_only": True}
    """What a stored run that lacks a setting was trained with."""
    kwargs: dict[str, Any] = setting(attrs.Factory(dict), "Keyword arguments for the environment's constructor.")
    max_episode_steps: int | None = setting(None, "The time limit of an episode, in steps.", at_least=1)
    shared_reward: bool = setting(False, "Put all agents in one team, whose reward is the mean of their rewards.")
    teams: dict[str, Any] | None = setting(
        None,
        "A table from each team's name to its list of agents. By default agents are grouped by the prefix of their "
        "names, as in adversary_0 and agent_0.",
    )
    discrete_masks_only: bool = setting(False, "Ignore `action_mask` unless the action space is Discrete.")
    render: bool = setting(
        False, "Create the environment so that it renders RGB frames. `msrl eval` sets this for --render and --video."
    )

    @staticmethod
    def turn_based(name: Any, settings: Mapping[str, Any]) -> str | None:
        """If `name` is a turn-based game, return the import path of the class through which self-play steps it."""
        from msrl_envs_gym.zoo.making import is_turn_based

        kwargs = given if isinstance(given := settings.get("kwargs"), Mapping) else {}
        return "msrl_envs_gym.zoo.turns:AECEnvironment" if is_turn_based(name, kwargs) else None

    def __attrs_post_init__(self) -> None:
        if self.teams is None:
            return
        if self.shared_reward:
            raise SettingError("teams", "and shared_reward are both given, but a shared reward makes one team.")
        if not all(isinstance(team, list | tuple) and team for team in self.teams.values()):
            raise SettingError("teams", f"is {self.teams!r}. Give a table with a list of agents for each team.")

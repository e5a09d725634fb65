"""The settings of the twins. Their names are Gymnasium's."""

from typing import ClassVar

import attrs

from msrl_core import SettingError, setting

MAPS = {
    "4x4": ("SFFF", "FHFH", "FFFH", "HFFG"),
    "8x8": ("SFFFFFFF", "FFFFFFFF", "FFFHFFFF", "FFFFFHFF", "FFFHFFFF", "FHHFFFHF", "FHFFHFHF", "FFFHFFFG"),
}


@attrs.frozen(kw_only=True)
class TwinConfig:
    stands_in: ClassVar[bool] = True
    """Given settings that only Gymnasium's version of the task takes, the name means that version."""
    max_episode_steps: int | None = setting(
        None, "The time limit of an episode, in steps. By default Gymnasium's limit for the task.", at_least=1
    )


@attrs.frozen(kw_only=True)
class CliffWalkingConfig(TwinConfig):
    is_slippery: bool = setting(False, "Whether a move slips sideways with probability 2/3.")


@attrs.frozen(kw_only=True)
class FrozenLakeConfig(TwinConfig):
    is_slippery: bool = setting(True, "Whether a move slips sideways with probability 2/3.")
    map_name: str | None = setting(None, "A standard map, 4x4 or 8x8. By default the one in the task's name.")
    desc: tuple[str, ...] | None = setting(
        None, "Your own map: a string for each row, of S (start), F (frozen), H (hole) and G (goal)."
    )

    def __attrs_post_init__(self) -> None:
        if self.map_name not in (None, *MAPS):
            raise SettingError("map_name", f"is {self.map_name!r}. Choose {' or '.join(MAPS)}, or give `desc`.")
        if self.desc is None:
            return
        if self.map_name is not None:
            raise SettingError("desc", "and `map_name` are both given. Keep one of them.")
        if isinstance(self.desc, str) or len(set(map(len, self.desc))) != 1:
            raise SettingError("desc", f"is {self.desc!r}. Give a list of rows of equal length, such as ['SF', 'HG'].")
        if not {"S"} <= set("".join(self.desc)) <= set("SFHG"):
            raise SettingError("desc", f"is {self.desc!r}. Use only the letters S, F, H and G, with at least one S.")

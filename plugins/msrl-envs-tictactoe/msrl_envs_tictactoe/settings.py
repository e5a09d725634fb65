"""The settings of a match against a scripted opponent."""

from typing import Literal, get_args

import attrs

from msrl_core import SettingError, setting


@attrs.frozen(kw_only=True)
class MatchConfig:
    opponent: Literal["random", "careful"] = setting(
        "random", "random plays any legal move. careful wins at once if it can, and otherwise blocks a win."
    )
    first: Literal["either", "agent", "opponent"] = setting(
        "either", "Who opens a game: agent, opponent, or either by the toss of a coin."
    )

    def __attrs_post_init__(self) -> None:
        for field in attrs.fields(MatchConfig):
            if (value := getattr(self, field.name)) not in get_args(field.type):
                raise SettingError(field.name, f"is {value!r}. Choose from: {', '.join(get_args(field.type))}.")

"""The settings of a match against a scripted opponent."""

from typing import Literal

import attrs

from msrl_core import setting


@attrs.frozen(kw_only=True)
class MatchConfig:
    opponent: Literal["random", "careful"] = setting(
        "random",
        "random plays any legal move. careful wins at once if it can, and otherwise blocks a win. "
        "msrl-selfplay adds self, search, a run and module:function.",
    )
    first: Literal["either", "agent", "opponent"] = setting(
        "either", "Who opens a game: agent, opponent, or either by the toss of a coin."
    )

"""The settings of a match against a scripted opponent."""

from typing import Literal

import attrs

from msrl_core import setting


@attrs.frozen(kw_only=True)
class MatchConfig:
    opponent: Literal["random", "careful"] = setting(
        "random",
        "The opponent. random plays any legal move. careful wins at once if it can, and otherwise blocks a win. With "
        "msrl-selfplay, it may also be self, search, a run or module:function.",
    )
    first: Literal["either", "agent", "opponent"] = setting(
        "either", "Who moves first: agent, opponent, or either at random."
    )

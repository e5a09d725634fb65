"""The settings that a game gains in the `env` table."""

import functools
import os
from pathlib import Path
from typing import Any, ClassVar, Literal

import attrs

from msrl_core import setting

SELF, RANDOM, SEARCH = "self", "random", "search"


@attrs.frozen(kw_only=True, slots=False)
class MatchSettings:
    agent_side: ClassVar = ("pool_size", "pool_every", "pool_share", "rated_against", "sample_actions")
    """The settings that each run keeps when several are compared."""
    default_episodes: ClassVar = 100
    """The default of `eval.episodes`, which are played against each opponent."""
    opponent: Any = setting(
        SELF,
        "Who controls the other players: self, random, a scripted opponent's name, search, search:N, a run, or "
        "module:function.",
    )
    first: Literal["either", "agent", "opponent"] = setting(
        "either", "Who moves first in a turn-based game: agent, opponent, or either in alternation."
    )
    opening: int | None = setting(
        None,
        "The number of random moves that open a turn-based game. By default 2 against a deterministic run, and "
        "otherwise 0.",
        at_least=0,
        at_most=1000,
    )
    pool_size: int = setting(
        20, "The maximum number of past policies in the opponent pool of self-play.", at_least=2, at_most=1000
    )
    pool_every: int = setting(
        2000, "The number of steps between snapshots for the pool. It doubles whenever the pool fills.", at_least=1
    )
    pool_share: float = setting(
        0.5,
        "The fraction of self-play games that are played against the pool. The rest are against the current policy.",
        at_least=0,
        at_most=1,
    )
    rated_against: tuple[Any, ...] | None = setting(
        None,
        "The fixed opponents for the Elo rating. The first is rated 0. By default random and the game's scripted "
        "opponents.",
    )
    sample_actions: bool | None = setting(
        None,
        "Whether evaluation and `predict` sample actions instead of taking the likeliest. By default they do if the "
        "game may hide information.",
    )
    render: bool = setting(
        False, "Create the environment so that it renders RGB frames. `msrl eval` sets this for --render and --video."
    )

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "opponent", _anchored(self.opponent))
        if self.rated_against is not None:
            object.__setattr__(self, "rated_against", tuple(map(_anchored, self.rated_against)))
        getattr(super(), "__attrs_post_init__", lambda: None)()


@functools.cache
def with_match_settings(config: type | None) -> type:
    """Return the attrs class that has both a task's own settings and those of a match."""
    if config is None:
        return MatchSettings
    return attrs.frozen(kw_only=True)(type(config.__name__, (MatchSettings, config), {}))


def _anchored(opponent: Any) -> Any:
    """Make a run's path absolute, so that it holds from any working directory. A bare word is first of all a name."""
    if isinstance(opponent, str) and opponent.lower() in (SELF, RANDOM, SEARCH):
        return opponent.lower()
    is_run = isinstance(opponent, str | os.PathLike) and os.path.isfile(Path(opponent, "config.json"))  # noqa: PTH113
    return str(Path(opponent).absolute()) if is_run else opponent

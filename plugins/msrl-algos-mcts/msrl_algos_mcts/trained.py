"""Checks that a trained agent is given the game that it learned."""

import functools
import re
from pathlib import Path
from typing import Any

from msrl_algos_mcts.game import legal_mask, observe
from msrl_core import InputError, Run
from msrl_core.environment import Spaces
from msrl_core.notices import log
from msrl_core.registry import import_path

__all__ = ["check_fit", "warn_of_other_game"]


def check_fit(game: Any, spaces: Spaces, agent: str) -> None:
    """Raise an error unless the observations and moves of `game` are those of the `spaces` that `agent` learned in."""
    shape, moves = observe(game).shape, len(legal_mask(game))
    shapes, masked = [leaf.shape for leaf in spaces.observation.leaf_spaces], spaces.mask and spaces.mask.shape
    if (shapes, masked) != ([shape], (moves,)):
        raise InputError(
            f"{agent} was not trained on observations of shape {shape} and {moves} moves, as a {type(game).__name__} "
            "has. Give it the game that it learned."
        )


def warn_of_other_game(run: Run, game: Any) -> None:
    """Warn if `run` was trained on a game of another name. It may be a variant, or a class that has moved."""
    learned, name = run.config["env"]["type"], game if isinstance(game, str) else import_path(game)
    if isinstance(learned, str) and not _same_game(learned, name):
        _warn_once(run.path, learned, name)


def _same_game(*names: str) -> bool:
    """A class equals only itself. An ID also equals its other spellings, and a class of that name."""
    bare = [name.removeprefix("pettingzoo:") for name in names]
    if all(":" in name for name in bare):
        return len(set(bare)) == 1
    return len({re.sub(r".*[:/.]|[-_]v\d+$|[-_]", "", name).lower() for name in bare}) == 1


@functools.cache
def _warn_once(run: Path, learned: str, name: str) -> None:
    log.warning("%s was trained on %s, not on %s. If their rules differ, it is a poor opponent.", run, learned, name)

"""Decides whether an `env` table is a match, and finds the game in it. This module stays quick to import."""

import typing
from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs

from msrl_core import InputError, Registry
from msrl_core.environment import Environment
from msrl_core.environment.build import find_environment
from msrl_core.imports import import_name
from msrl_core.registry import Entry
from msrl_selfplay.settings import MatchSettings, with_match_settings

_ZOO = "pettingzoo:"
_SIGNS_OF_A_GAME = ("legal_action", "current_player", "total_num_player", "max_utility")
"""A class with two of these is meant as a game, even if it lacks the others."""


class Source(NamedTuple):
    """What a match is played in. With neither `game` nor `turns`, `entry` is an environment of opposed teams.

    Attributes:
        game: A class with the methods that tree search needs.
        turns: A `TurnEnvironment`, such as an adapter of another library's games.
    """

    entry: Entry
    name: Any
    game: Any = None
    turns: Any = None

    @property
    def config(self) -> type | None:
        """The attrs class of the task's own settings."""
        return getattr(self.game, "Config", None) if self.game else self.entry.load_config()


def match_entry(name: Any, settings: Mapping[str, Any], registry: Registry) -> tuple[Entry, Any] | None:
    """Return the entry that sets one agent against opponents in `name`, and its name. Return None for other tasks."""
    if (source := find_source(name, settings, registry)) is None:
        return None
    target = "turn_match:TurnMatch" if source.game or source.turns else "team_match:TeamMatch"
    config = with_match_settings(source.config)
    return attrs.evolve(source.entry, target=f"msrl_selfplay.{target}", config=config), source.name


def find_source(name: Any, settings: Mapping[str, Any], registry: Registry) -> Source | None:
    """Return the game, if `name` is one by its nature or `settings` ask for an opponent that it has not got itself."""
    if not isinstance(name, str) or (":" in name and not registry.get("env", name)):
        entry = registry.find("env", name)
        cls = entry.load()
        if isinstance(cls, type) and _is_game(cls, settings):
            return Source(entry, name, game=cls)
        if isinstance(cls, type) and hasattr(cls, "agent_iter"):
            zoo = registry.find("env", _ZOO)
            return Source(zoo, name, turns=import_name(zoo.load_config().turn_based(name, settings)))
        if not (isinstance(cls, type) and issubclass(cls, Environment)) and "opponent" not in settings:
            return None
    elif "opponent" not in settings and not registry.get("env", name):
        return None
    entry, name = find_environment(name, registry)
    config = entry.load_config()
    if hasattr(config, "turn_based") and (turns := config.turn_based(name, settings)):
        return Source(entry, name, turns=import_name(turns))
    own = attrs.fields_dict(config) if config else {}
    if "opponent" not in own:
        return Source(entry, name) if "opponent" in settings else None
    answers = typing.get_args(own["opponent"].type)
    asks_more = str(settings.get("opponent", own["opponent"].default)).lower() not in answers
    if asks_more or settings.keys() & (attrs.fields_dict(MatchSettings).keys() - own.keys()):
        game = getattr(entry.load(), "Game", None)
        return game and Source(entry, name, game=game)
    return None


def _is_game(cls: type, settings: Mapping[str, Any]) -> bool:
    """An `Environment` with a game's methods and one reward trains as it is, unless it is given an opponent."""
    if sum(hasattr(cls, name) for name in _SIGNS_OF_A_GAME) < 2 or hasattr(cls, "np_random"):
        return False
    if issubclass(cls, Environment) and "opponent" not in settings and not cls.reward_space.shape:
        return False
    from msrl_algos_mcts.game import missing_methods

    if missing := missing_methods(cls, "reset"):
        raise InputError(f"{cls.__name__} cannot be played as a game. Give it the methods {', '.join(missing)}.")
    return True

"""The settings with which a run of self-play starts."""

import functools
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from msrl_core import Registry
from msrl_runs.config.files import read_file
from msrl_runs.config.layers import Table, overlay
from msrl_selfplay.settings import SELF, MatchSettings
from msrl_selfplay.sources import find_source


def match_defaults(table: Table, algorithm: str, registry: Registry) -> tuple[Table, Table]:
    """Return the settings to lay under an algorithm's own defaults, and the tuned ones to lay over those."""
    env, changes, general = table["env"], table.get("eval", {}).get("env"), {}
    scored = {**env, **changes} if isinstance(changes, Mapping) else env
    if source := find_source(scored["type"], scored, registry):
        rated = str(scored.get("opponent", SELF)).lower() == SELF and _has_opponents(source.game, scored)
        general = {"eval": {"episodes": MatchSettings.default_episodes, **({"metric": "elo"} if rated else {})}}
    if (source := find_source(env["type"], env, registry)) is None:
        return general, {}
    name, tuned = str(source.name).rpartition(":")[2].lower(), _presets().get(algorithm, {})
    return general, overlay(*(tuned[key] for key in tuned if any(fnmatchcase(name, each) for each in key.split())))


@functools.cache
def _presets() -> dict[str, Any]:
    return read_file(Path(__file__).with_name("presets.toml"))


def _has_opponents(game: Any, settings: Table) -> bool:
    if game is None:
        return True
    from msrl_selfplay.games import count_players

    return count_players(game, settings) > 1

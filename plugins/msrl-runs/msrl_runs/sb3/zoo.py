"""Finds the entry of an RL Zoo file that a run asks for, and puts it beneath the run's other settings."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from msrl_core import InputError
from msrl_core.api import Source
from msrl_core.discovery import installed_registry
from msrl_core.errors import suggest
from msrl_core.notices import log
from msrl_runs.config.files import read_file
from msrl_runs.config.layers import Table, overlay, read_layers
from msrl_runs.config.plain import unstructure
from msrl_runs.config.tables import without
from msrl_runs.sb3.defaults import ALGORITHMS, ARGUMENTS
from msrl_runs.sb3.entry import Translation
from msrl_runs.sb3.names import PAGE

ZOO_FILE, ZOO_ENTRY = "zoo", "zoo_entry"
_ATARI = re.compile(r"ALE/|NoFrameskip-", re.IGNORECASE)
_GENERIC = ("default", "atari")


def read_source(source: Source) -> Mapping[str, Any]:
    """Return the table of a config, or one that names the file as `zoo` if it holds Zoo entries instead, or is one."""
    if isinstance(source, Mapping):
        return source
    table = read_file(source)
    is_config = any(str(key).lower().partition(".")[0] in ("algorithm", "env") for key in table)
    return {ZOO_FILE: os.fspath(source)} if not is_config and any(map(_is_entry, (table, *table.values()))) else table


def with_zoo_entry(table: Table) -> Table:
    """Return a config without the keys `zoo` and `zoo_entry`, laid over the entry that they name."""
    if (path := table.get(ZOO_FILE)) is None:
        return table
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"{ZOO_FILE} is {path!r:.80}. Give the path of an RL Zoo file, such as hyperparams/ppo.yml.")
    entries, env = read_file(path), table.get("env", {}).get("type")
    try:
        name, entry = _find_entry(entries, table.get(ZOO_ENTRY), env)
        unstructure(entry)  # refuses what is endless or circular
        kind = _find_kind(Path(path), entry, table.get("algorithm", {}).get("type"))
        algorithm = ALGORITHMS.get(kind, kind)
        settings = attrs.fields_dict(installed_registry().find("algorithm", algorithm).load_config())
        if str(entry.get("model_class")).lower() == kind:
            entry = without(entry, "model_class")
        translation = Translation(kind, entry, settings)
    except InputError as error:
        raise InputError(f"In the RL Zoo file {path}: {error}") from None
    if translation.left_out:
        log.warning("These parts of the entry in %s are not carried over (see %s):", path, PAGE)
        for part in translation.left_out:
            log.warning("  %s", part)
    named = {"env": name} if env is None and name not in (None, *_GENERIC) else {}
    chosen = read_layers({"algorithm": algorithm, **named})
    return overlay(translation.config, without(table, ZOO_FILE, ZOO_ENTRY), chosen)


def _is_entry(value: Any) -> bool:
    return isinstance(value, Mapping) and ("n_timesteps" in value or str(value.get("policy")).endswith("Policy"))


def _find_entry(entries: Table, wanted: Any, env: Any) -> tuple[str | None, Table]:
    """Choose as the Zoo does: the environment's own entry, or else `atari` for such a game, or else `default`."""
    if _is_entry(entries):
        return None, entries
    names = {str(name).lower(): name for name, entry in entries.items() if isinstance(entry, Mapping)}
    if wanted is not None:
        candidates = [str(wanted)]
    elif env is not None:
        wanted = str(env).rpartition(":")[2]
        candidates = [str(env), wanted, "atari" if _ATARI.search(wanted) else "default"]
    elif len(names) == 1:
        candidates = list(names)
    else:
        raise InputError(f"It has {len(names)} entries. Name the environment: msrl train FILE CartPole-v1")
    found = next((names[each.lower()] for each in candidates if each.lower() in names), None)
    if found is None:
        near = suggest(str(wanted), map(str, names.values()))
        raise InputError(f"There is no entry {wanted!r}. {near} To use another environment's, add {ZOO_ENTRY}=NAME.")
    if found == "default" and str(wanted).lower() != "default":
        near = suggest(str(wanted), map(str, names.values()))
        hint = f" {near} Choose one with {ZOO_ENTRY}=NAME." if near.startswith("Did") else ""
        log.warning("The RL Zoo file has no entry for %s, so its entry `default` is used.%s", wanted, hint)
    return str(found), dict(entries[found])


def _find_kind(path: Path, entry: Table, given: Any) -> str:
    """Return the algorithm's name in the Zoo, where a file is named after it."""
    kind = str(given or entry.get("model_class") or path.stem).lower()
    kind = "qrdqn" if kind == ALGORITHMS["qrdqn"] else kind
    if kind == "ppo" and "Lstm" in str(entry.get("policy")):
        return "ppo_lstm"
    if kind not in ARGUMENTS:
        raise InputError(
            f"msrl reads entries for {', '.join(ARGUMENTS)}, and {kind!r} is none of them. "
            "Name the one to train with, as in algorithm=ppo."
        )
    if path.stem in ARGUMENTS and ("vf_coef" in ARGUMENTS[path.stem]) != ("vf_coef" in ARGUMENTS[kind]):
        raise InputError(f"Its entries are for {path.stem}, and do not apply to {kind}. Use {kind}.yml.")
    return kind

"""What a run's config.json can only name: classes from a notebook or a script, lambdas, and other objects."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msrl_core import InputError, Run
from msrl_core.api import Overrides
from msrl_core.discovery import installed_registry
from msrl_runs.config.layers import RECORDED, Table, overlay, read_layers
from msrl_runs.config.plain import unstructure
from msrl_runs.config.run import RunConfig, upgraded
from msrl_runs.config.typed import TAG, is_unsaved, read_value, write_value

KEY = "pass_again"
_SECTIONS = ("algorithm", "env", "data", "callbacks", "eval")
_ABSENT = object()


def unsaved_keys(config: RunConfig) -> list[str]:
    """Return the dotted keys whose values cannot be rebuilt from their record."""
    written = config.to_json()
    return [key for section in _SECTIONS for key in _unsaved(written.get(section), section)]


def record(config: RunConfig, env_config: Mapping[str, Any]) -> Table:
    """Return what `saved_config` and `saved_env_config` need under `recorded`."""
    plain = unstructure(env_config)
    typed = {key: write_value(value) for key, value in env_config.items() if isinstance(key, str)}
    typed = {key: data for key, data in typed.items() if data != plain[key] and not is_unsaved(data)}
    return {"env_config": plain, **({"typed_env_config": typed} if typed else {}), KEY: unsaved_keys(config)}


def saved_env_config(run: Run) -> Table:
    """Return the `config` of a run's environment. A value whose class cannot be imported is only named."""
    recorded = run.config[RECORDED]
    env_config = dict(recorded["env_config"])
    for key, data in recorded.get("typed_env_config", {}).items():
        with contextlib.suppress(InputError):
            env_config[key] = read_value(data)
    return env_config


def saved_config(run: Run, overrides: Overrides, needed: Iterable[str] = _SECTIONS) -> Table:
    """Return the config of `run` with `overrides`, which must give again what the `needed` sections could not save.

    The other sections are left out, so that nothing in them is imported.
    """
    saved, changes = run.config, read_layers({}, overrides)
    keys = [key for key in saved[RECORDED].get(KEY, ()) if key.partition(".")[0] in needed]
    for table in (key.removesuffix(".type") for key in keys if key.endswith(".type")):
        if (given := lookup(changes, table)) is not _ABSENT and not isinstance(given, Mapping):
            changes = overlay(changes, read_layers({f"{table}.type": given}))  # the class alone keeps its arguments
    saved = {name: part for name, part in saved.items() if name in needed or name not in _SECTIONS}
    if missing := [key for key in keys if lookup(changes, key) is _ABSENT]:
        if missing == ["data.path"]:
            raise InputError(
                f"{run.directory} was trained on data in memory, which is not saved with it. In Python, pass it again "
                'in the overrides: {"data.path": ...}. For the command line, write it to a file and add data.path=FILE.'
            )
        named = " and ".join(f"{key} = {read_value(lookup(saved, key))!r}" for key in missing)
        example = ", ".join(f'"{key}": ...' for key in missing)
        raise InputError(
            f"{run.directory} was trained with {named}, which could not be saved with it. In Python, pass it again "
            f"in the overrides: {{{example}}}. For the command line, move a class into a module and add "
            f"{missing[0]}=module:Name."
        )
    if "env" in saved and isinstance(name := saved["env"]["type"], str):  # add the settings that are newer than the run
        entry = installed_registry().get("env", name)
        saved["env"] = {**getattr(entry and entry.load_config(), "former_defaults", {}), **saved["env"]}
    config = overlay(read_layers(saved), changes)
    return upgraded(config, installed_registry()) if "algorithm" in needed else config


def lookup(table: Any, key: str) -> Any:
    """Follow a dotted key as far as there are tables."""
    for part in key.split("."):
        if isinstance(table, Mapping):
            table = table.get(part, _ABSENT)
    return table


def _unsaved(data: Any, key: str) -> Iterator[str]:
    if isinstance(data, dict) and TAG not in data and not any("." in name for name in data):
        for name, member in data.items():
            yield from _unsaved(member, f"{key}.{name}")
    elif is_unsaved(data):
        yield key

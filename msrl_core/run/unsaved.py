"""What a run's config.json can only name: classes from a notebook or a script, lambdas, and other objects."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from msrl_core.config.layers import Overrides, Table, overlay, read_layers
from msrl_core.config.run import LOCAL_PATH, RECORDED, RunConfig, upgraded
from msrl_core.config.structure import unstructure
from msrl_core.discovery import installed_registry
from msrl_core.errors import InputError
from msrl_core.run.directory import Run

KEY = "pass_again"


def unsaved_keys(config: RunConfig) -> list[str]:
    """Return the dotted keys whose values cannot be rebuilt from their record."""
    table = {
        "algorithm": {"type": config.algorithm_name, **attrs.asdict(config.algorithm.config, recurse=False)},
        "env": {"type": config.env.name, **config.env.settings},
        "callbacks": config.settings.callbacks,
    }
    return list(dict.fromkeys(_unsaved(table, [], takes_paths=False)))


def saved_config(run: Run, overrides: Overrides, needed: Iterable[str] = ("algorithm", "env", "callbacks")) -> Table:
    """Return the config of `run` with `overrides`, which must give again what the `needed` sections could not save."""
    saved, changes = run.config, read_layers({}, overrides)
    keys = [key for key in saved[RECORDED].get(KEY, ()) if key.partition(".")[0] in needed]
    if missing := [key for key in keys if _lookup(changes, key) is _ABSENT]:
        named = " and ".join(f"{key} = {_lookup(saved, key)!r}" for key in missing)
        example = ", ".join(f'"{key}": ...' for key in missing)
        raise InputError(
            f"{run.directory} was trained with {named}, which could not be saved with it. In Python, pass it again "
            f"in the overrides: {{{example}}}. For the command line, move a class into a module and add "
            f"{missing[0]}=module:Name."
        )
    config = overlay(read_layers(saved), changes)
    return upgraded(config, installed_registry()) if "algorithm" in needed else config


def _unsaved(value: Any, path: list[str], takes_paths: bool, in_list: bool = False) -> Iterator[str]:
    """A setting, or the `type` of a table, is imported from its path. A constructor's argument would stay text."""
    if isinstance(value, Mapping):
        for key, member in value.items():
            is_setting = len(path) < 2 and not in_list
            yield from _unsaved(member, path if in_list else [*path, str(key)], is_setting or key == "type", in_list)
    elif isinstance(value, list | tuple):
        for member in value:
            yield from _unsaved(member, path, takes_paths, in_list=True)
    elif not (value is None or isinstance(value, int | float | np.ndarray | np.generic | os.PathLike)):
        if takes_paths and attrs.has(type(value)):  # a schedule, or a table of settings
            return
        named = isinstance(value, str) or (takes_paths and hasattr(value, "__qualname__"))
        if not named or LOCAL_PATH.search(unstructure(value)):
            yield ".".join(path)


_ABSENT = object()


def _lookup(table: Any, key: str) -> Any:
    """Follow a dotted key as far as there are tables."""
    for part in key.split("."):
        if isinstance(table, Mapping):
            table = table.get(part, _ABSENT)
    return table

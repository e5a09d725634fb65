"""Finds what a name stands for: a registered spec, a class or a factory."""

import difflib
import importlib
import pkgutil
import re
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from msrl_core import InputError
from msrl_core.errors import suggest

_ATARI_ID = re.compile(r"^ALE/|(NoFrameskip|Deterministic)-v\d+$", re.IGNORECASE)


def find(name: Any) -> Any:
    """Return the `EnvSpec` or the callable for `ID`, `module:ID` or `module:Class`, with or without `gym:`."""
    if not isinstance(name, str):
        return name
    path = name.removeprefix("gym:")
    module_name, colon, last = path.rpartition(":")
    if not colon:
        return _registered(last) or _atari(last) or _unknown(last, "Gymnasium has no environment", [])
    module = load(module_name, "environment's module")
    if last in gymnasium.registry:
        return gymnasium.registry[last]
    if hasattr(module, last.partition(".")[0]):
        return load(path, "environment")
    members = [key for key, member in vars(module).items() if callable(member)]
    return _registered(last) or _unknown(last, f"The module {module_name!r} neither defines nor registers", members)


def load(path: str, what: str) -> Any:
    """Import the module or the member of one that `path` names."""
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import the {what} {path!r}: {error}. "
            "Write it as `module:name`, and install the module or put its folder on PYTHONPATH."
        ) from error


def _registered(identifier: str) -> EnvSpec | None:
    folded = {key.lower(): spec for key, spec in gymnasium.registry.items()}
    return gymnasium.registry.get(identifier) or folded.get(identifier.lower())


def _atari(identifier: str) -> EnvSpec | None:
    """Look among the IDs that importing ale-py registers."""
    try:
        importlib.import_module("ale_py")
    except ImportError as error:
        if _ATARI_ID.search(identifier):
            raise InputError(
                f"{identifier} is an Atari game, and ale-py cannot be imported: {error}. "
                'Run `pip install ale-py opencv-python-headless "numpy<2"`.'
            ) from error
    return _registered(identifier)


def _unknown(name: str, problem: str, others: list[str]) -> Any:
    known = {key.lower(): key for key in (*gymnasium.registry, *others)}
    near = [known[key] for key in difflib.get_close_matches(name.lower(), known, cutoff=0.7)]
    fix = suggest(name, near) if near else "`msrl list` and `gymnasium.pprint_registry()` show the names."
    raise InputError(f"{problem} {name!r}. {fix} For an ID that a package registers, write gym:module:ID.")

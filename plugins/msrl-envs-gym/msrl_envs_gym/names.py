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

_PACKAGES = (
    (r"^(MiniGrid|BabyAI)-", "minigrid", "a MiniGrid task", "minigrid", "minigrid"),
    (r"^ALE/|(NoFrameskip|Deterministic)-v\d+$", "ale_py", "an Atari game", "ale-py", "ale-py opencv-python-headless"),
)
"""For IDs that a well-known package registers: their pattern, its module, what they are, its name, what to install."""


def find(name: Any) -> Any:
    """Return the `EnvSpec` or the callable for `ID`, `module:ID` or `module:Class`, with or without `gym:`."""
    if not isinstance(name, str):
        return name
    path = name.removeprefix("gym:")
    module_name, colon, last = path.rpartition(":")
    if not colon:
        return _registered(last) or _from_package(last) or _unknown(last, "Gymnasium has no environment", [])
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


def _from_package(identifier: str) -> EnvSpec | None:
    """Look among the IDs that importing MiniGrid or ale-py registers."""
    for pattern, module, what, package, needed in _PACKAGES:
        try:
            if (matches := re.search(pattern, identifier, re.IGNORECASE)) or module == "ale_py":  # as for `Pong-v4`
                importlib.import_module(module)
        except ImportError as error:
            if matches:
                raise InputError(
                    f"{identifier} is {what}, and {package} cannot be imported: {error}. "
                    f'Run `pip install {needed} "numpy<2"`.'
                ) from error
        if spec := _registered(identifier):
            return spec
    return None


def _unknown(name: str, problem: str, others: list[str]) -> Any:
    known = {key.lower(): key for key in (*gymnasium.registry, *others)}
    near = [known[key] for key in difflib.get_close_matches(name.lower(), known, cutoff=0.7)]
    fix = suggest(name, near) if near else "`msrl list` and `gymnasium.pprint_registry()` show the names."
    raise InputError(f"{problem} {name!r}. {fix} For an ID that a package registers, write gym:module:ID.")

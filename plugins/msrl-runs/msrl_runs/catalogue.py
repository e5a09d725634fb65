"""Says which package provides a name that is missing. `python -m scripts.catalogue` writes the data."""

import functools
import json
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

from msrl_core import Registry
from msrl_core.registry import matching_names

__all__ = ["catalogue", "install_advice", "is_installed", "providers"]

PATH = Path(__file__).with_name("catalogue.json")
ANY = "*"
"""Listed by a package that takes the names which no other one does."""


@functools.cache
def catalogue() -> dict[str, Any]:
    """Return the names that each plugin in msrl's repository provides, by kind, installed or not."""
    return json.loads(PATH.read_text("utf-8"))


def providers(kind: str, name: str) -> list[str]:
    """Return the packages in the catalogue that provide `name`."""
    wanted = set(matching_names(name))
    return [package for package, names in catalogue().items() if wanted & set(map(str.lower, names.get(kind, ())))]


def is_installed(package: str) -> bool:
    """Return whether a distribution of this name is installed, working or not."""
    return any(True for _ in metadata.distributions(name=package))


def install_advice(packages: Iterable[str]) -> str:
    """Return the command that installs these packages as extras of the core, so that no index is searched for them."""
    extras = ",".join(sorted(package.rpartition("-")[2] for package in packages))
    return f'Add it as an extra to the command that installed msrl, as in `pip install ".[{extras}]"`.'


def absent_provider(registry: Registry, kind: str, name: str | None) -> str | None:
    """Name the missing package that provides `name`, or with None all other names, and say how to get it."""
    packages = [] if name == ANY else providers(kind, name or ANY)
    if name is None and not registry.entries(kind):
        packages = packages or [package for package, names in catalogue().items() if kind in names]
    if not packages or any(entry.package in packages for entry in registry):
        return None
    if is_installed(packages[0]):
        return f"{packages[0]}, which failed to load. `msrl plugins` says why."
    return f"{packages[0]}, which is not installed. {install_advice(packages[:1])}"

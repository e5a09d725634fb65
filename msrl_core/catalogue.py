"""Says which package provides a name that is missing. `python -m scripts.catalogue` writes the data."""

import functools
import json
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

from msrl_core.registry import spellings

PATH = Path(__file__).with_name("catalogue.json")
ANY = "*"
"""Listed by a package that takes the names which no other one does."""


@functools.cache
def catalogue() -> dict[str, Any]:
    """Return the `folder`, `needs` and `names` of each plugin in msrl's repository, installed or not."""
    return json.loads(PATH.read_text("utf-8"))


def providers(kind: str, name: str) -> list[str]:
    """Return the packages in the catalogue that provide `name`."""
    return [
        package
        for package, facts in catalogue().items()
        if any(known.lower() in spellings(name) for known in facts["names"].get(kind, ()))
    ]


def is_installed(package: str) -> bool:
    """Return whether a distribution of this name is installed, working or not."""
    return any(True for _ in metadata.distributions(name=package))


def install_advice(packages: Iterable[str]) -> str:
    """Return how to install packages of the catalogue.

    Each goes by its folder, and so does each that it needs: pip would look a bare name up on an index, where it may be
    anyone's.
    """
    wanted = {name for package in packages for name in (package, *catalogue()[package]["needs"])}
    folders = [f"./{catalogue()[name]['folder']}" for name in sorted(wanted) if not is_installed(name)]
    return f"In a clone of msrl, run `pip install {' '.join(folders)}`."


def explain_absence(package: str) -> str:
    """Return the end of a sentence about a package of the catalogue that has added no names, with the fix."""
    if is_installed(package):
        return f"{package}, which failed to load. `msrl plugins` says why."
    return f"{package}, which is not installed. {install_advice([package])}"

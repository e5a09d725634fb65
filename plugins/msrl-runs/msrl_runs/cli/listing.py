"""`msrl list` and `msrl plugins`."""

import contextlib
from importlib import metadata
from typing import Annotated

import typer

from msrl_core import InputError
from msrl_core.discovery import CORE, installed_plugins, installed_registry
from msrl_core.errors import suggest
from msrl_core.notices import log
from msrl_core.registry import KINDS
from msrl_runs.catalogue import catalogue, install_advice, is_installed

_INTERNAL = ("decoder", "backend")
"""The kinds that no config names."""


def list_names(
    kind: Annotated[str | None, typer.Argument(help="Only this kind, such as algorithm or env.")] = None,
) -> None:
    """List the names that configs can use."""
    kinds = [known for known in KINDS if (kind.lower() in (known, f"{known}s") if kind else known not in _INTERNAL)]
    if not kinds:
        raise InputError(f"There is no kind {kind!r}. {suggest(str(kind), KINDS)}")
    registry = installed_registry()
    for known in kinds:
        if entries := registry.entries(known):
            print(known)
            width = max(len(entry.name) for entry in entries)
            for entry in entries:
                print(f"  {entry.name:{width}}  {entry.summary}".rstrip())
    for plugin in installed_plugins():
        if plugin.failure:
            log.warning("%s failed to load. `msrl plugins` says why.", plugin.package)


def plugins() -> None:
    """Show each installed package, what it adds, and why one failed to load."""
    registry = installed_registry()
    print(f"{CORE} {metadata.version(CORE)}")
    for plugin in installed_plugins():
        print(f"{plugin.package} {plugin.version}")
        if plugin.failure:
            print(f"  failed to load: {plugin.failure}")
        if lacking := _lacking(plugin.package):
            advice = install_advice(ours) if (ours := catalogue().keys() & lacking) else ""
            print(f"  needs, but lacks: {', '.join(lacking)}. {advice}".rstrip())
        for kind in KINDS:
            if names := [entry.name for entry in plugin.entries if entry.kind == kind]:
                print(f"  {kind}: {', '.join(names)}")
        for entry in plugin.entries:
            try:
                registry.get(entry.kind, entry.name)
            except InputError as clash:
                print(f"  clash: {clash}")


def _lacking(package: str) -> list[str]:
    """Return the dependencies of `package` that are not installed, as can happen after `pip install --no-deps`."""
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.utils import canonicalize_name

    lacking: list[str] = []
    for line in metadata.requires(package) or ():
        with contextlib.suppress(InvalidRequirement):
            needed = Requirement(line)
            if (needed.marker is None or needed.marker.evaluate({"extra": ""})) and not is_installed(needed.name):
                lacking.append(canonicalize_name(needed.name))
    return lacking

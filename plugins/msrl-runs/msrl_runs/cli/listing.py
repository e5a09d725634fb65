"""`msrl list`."""

from typing import Annotated

import typer

from msrl_core import InputError
from msrl_core.discovery import installed_plugins, installed_registry
from msrl_core.errors import suggest
from msrl_core.notices import log
from msrl_core.registry import KINDS

_INTERNAL = ("decoder", "backend")
"""The kinds that no config names."""


def list_names(
    kind: Annotated[
        str | None, typer.Argument(help="List only this kind of component, such as algorithm or env.")
    ] = None,
) -> None:
    """List the algorithms, environments and other components that a config can name."""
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

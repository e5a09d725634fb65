"""`msrl plugins`."""

import contextlib
from importlib import metadata

from msrl_core import InputError
from msrl_core.discovery import CORE, installed_plugins, installed_registry
from msrl_core.registry import KINDS
from msrl_runs.catalogue import catalogue, install_advice, is_installed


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

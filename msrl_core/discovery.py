"""Finds the installed plugins through their entry points."""

import functools
from importlib import metadata

import attrs
import pluggy

from msrl_core.registry import Entry, Registry

hookimpl = pluggy.HookimplMarker("msrl")
_hookspec = pluggy.HookspecMarker("msrl")

CORE = "msrl-core"


class _Hooks:
    @_hookspec
    def msrl_register(self, registry: Registry) -> None:
        """Add the plugin's names to `registry`, importing as little as possible."""


@attrs.frozen
class Plugin:
    """An installed package with what it adds, or why it could not be loaded."""

    package: str
    version: str
    entries: tuple[Entry, ...] = ()
    failure: str | None = None


@functools.cache
def installed_plugins() -> tuple[Plugin, ...]:
    """Load every entry point in the group `msrl`. One that fails does not stop the others."""
    return tuple(sorted(map(_load, metadata.entry_points(group="msrl")), key=lambda plugin: plugin.package))


def installed_registry() -> Registry:
    """Return a new registry of all that the installed plugins provide."""
    registry = Registry()
    for plugin in installed_plugins():
        registry.include(plugin.entries)
    return registry


def _load(point: metadata.EntryPoint) -> Plugin:
    assert point.dist is not None
    package, version = point.dist.name, point.dist.version
    registry = Registry(package)
    try:
        _check_core_version(point.dist)
        manager = pluggy.PluginManager("msrl")  # one each, so that a failure has an owner
        manager.add_hookspecs(_Hooks)
        manager.register(point.load())
        manager.check_pending()
        manager.hook.msrl_register(registry=registry)
    except Exception as error:
        return Plugin(package, version, failure=f"{type(error).__name__}: {error}")
    return Plugin(package, version, tuple(registry))


def _check_core_version(distribution: metadata.Distribution) -> None:
    from packaging.requirements import Requirement
    from packaging.utils import canonicalize_name

    for requirement in (Requirement(line) for line in distribution.requires or () if "msrl" in line.lower()):
        if canonicalize_name(requirement.name) == CORE:
            installed = metadata.version(CORE)
            if not requirement.specifier.contains(installed, prereleases=True):
                raise ImportError(f"it needs {requirement}, but {installed} is installed")

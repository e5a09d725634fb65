"""Finds the installed plugins through their entry points."""

import functools
from importlib import metadata

import attrs
import pluggy

from msrl_core.catalogue import ANY, explain_absence, providers
from msrl_core.errors import InputError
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


class _InstalledRegistry(Registry):
    """A name that the catalogue knows is never just unknown, nor left to a default: asking for it names its package."""

    def get(self, kind: str, name: str) -> Entry | None:
        entry = super().get(kind, name)
        if entry is None and name != ANY and (package := self._absent_provider(kind, name)):
            raise InputError(f"The {kind} {name!r} comes with {explain_absence(package)}")
        return entry

    def _elsewhere(self, kind: str) -> str:
        package = self._absent_provider(kind, ANY)
        return f"Other names go to {explain_absence(package)}" if package else super()._elsewhere(kind)

    def _absent_provider(self, kind: str, name: str) -> str | None:
        packages = providers(kind, name)
        return packages[0] if packages and not any(entry.package in packages for entry in self) else None


def installed_registry() -> Registry:
    """Return a new registry of all that the installed plugins provide."""
    registry = _InstalledRegistry()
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
        if not manager.hook.msrl_register.get_hookimpls():
            raise ImportError(f"{point.value} has no function `msrl_register` marked with `@msrl_core.hookimpl`")
        manager.hook.msrl_register(registry=registry)
    except (Exception, SystemExit) as error:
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

"""Finds the installed plugins through their entry points."""

import functools
import re
from collections.abc import Iterable
from importlib import metadata
from typing import Any

import attrs
import pluggy

from msrl_core.errors import InputError
from msrl_core.registry import Entry, Registry

__all__ = ["CORE", "backend", "find_backend", "installed_plugins", "installed_registry"]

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
    """Where a name is missing, it asks the backend `advice`, if there is one, which package provides it."""

    def get(self, kind: str, name: str) -> Entry | None:
        entry = super().get(kind, name)
        if entry is None and (absent := self._absent_provider(kind, name)):
            raise InputError(f"The {kind} {name!r} comes with {absent}")
        return entry

    def elsewhere(self, kind: str) -> str:
        absent = self._absent_provider(kind, None)
        return f"Other names go to {absent}" if absent else super().elsewhere(kind)

    def _absent_provider(self, kind: str, name: str | None) -> str | None:
        advice = super().get("backend", "advice")
        return advice.load()(self, kind, name) if advice else None


def installed_registry() -> Registry:
    """Return a new registry of all that the installed plugins provide."""
    registry = _InstalledRegistry()
    for plugin in installed_plugins():
        registry.include(plugin.entries)
    return registry


def find_backend(name: str) -> Entry | None:
    """Return the entry of the plugin that implements this part of the core's interface, or None."""
    return Registry.get(installed_registry(), "backend", name)


def backend(name: str) -> Any:
    """Return the installed implementation of this part of the core's interface."""
    if entry := installed_registry().get("backend", name):
        return entry.load()
    raise InputError(
        f"This needs a plugin, and none that is installed implements `{name}`. "
        'Install msrl-core again with extras, as in `pip install ".[ppo,gym]"`: see docs/plugins.md.'
    )


def _load(point: metadata.EntryPoint) -> Plugin:
    assert point.dist is not None
    fields = point.dist.metadata  # each reading parses the file again
    package, version = fields["Name"], fields["Version"]
    registry = Registry(package)
    try:
        _check_core_version(fields.get_all("Requires-Dist") or ())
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


def _check_core_version(requirements: Iterable[str]) -> None:
    for line in requirements:
        if re.match(r"msrl[-_.]core(?![\w.-])", line, re.IGNORECASE) and (wanted := _unmet(line)):
            raise ImportError(f"it needs {wanted}, but {metadata.version(CORE)} is installed")


@functools.cache
def _unmet(line: str) -> str | None:
    from packaging.requirements import Requirement

    requirement = Requirement(line)
    return None if requirement.specifier.contains(metadata.version(CORE), prereleases=True) else str(requirement)

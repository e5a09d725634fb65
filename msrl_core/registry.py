"""The registry: names in configs, resolved to what the installed plugins provide."""

from collections.abc import Iterable, Iterator
from typing import Any

import attrs

from msrl_core.errors import InputError, suggest
from msrl_core.imports import import_name

__all__ = ["KINDS", "Entry", "import_path", "matching_names"]

KINDS = (
    "algorithm",
    "env",
    "buffer",
    "engine",
    "actor",
    "learner",
    "trainer",
    "network",
    "policy",
    "loss",
    "optimizer",
    "memory",
    "bonus",
    "callback",
    "viewer",
    "deployment",
    "command",
    "decoder",
    "reader",
    "backend",
)


@attrs.frozen
class Entry:
    """A registered component. `Registry.add` describes its fields."""

    kind: str
    name: str
    target: Any
    package: str
    summary: str = ""
    config: Any = None
    default: bool = False

    def load(self) -> Any:
        """Import and return the registered class or function."""
        return self._import(self.target)

    def load_config(self) -> Any:
        """Import and return the attrs class of its settings, or None if it has none."""
        return self._import(self.config or getattr(self.load(), "Config", None))

    def _import(self, target: Any) -> Any:
        if not isinstance(target, str):
            return target
        try:
            return import_name(target)
        except (ImportError, AttributeError, ValueError) as error:
            fix = f"Reinstall {self.package}." if self.package else "Write it as `module:name`."
            raise InputError(f"Cannot import the {self.kind} {self.name!r}: {error}. {fix}") from error


class Registry:
    """The registered components, by kind and name. Names are not case-sensitive."""

    def __init__(self, package: str = "") -> None:
        self._package = package
        self._entries: list[Entry] = []

    def add(
        self, kind: str, name: str, target: Any, *, summary: str = "", config: Any = None, default: bool = False
    ) -> None:
        """Register a component under `name`.

        Args:
            kind: One of `KINDS`.
            name: What users type. A name that ends in a colon, such as `gym:`, takes every name with that prefix.
            target: A class or function, or better its path `module:name`, which is imported only when used.
            summary: One line for `msrl list`.
            config: The attrs class of its settings, or its path. By default the target's `Config` attribute.
            default: Use it without being named: an env takes the names and classes that no other one does, an
                engine is a candidate for `auto`, and a callback joins every run.
        """
        if kind not in KINDS:
            raise InputError(f"There is no kind {kind!r}. {suggest(kind, KINDS)}")
        self._entries.append(Entry(kind, name, target, self._package, summary, config, default))

    def include(self, entries: Iterable[Entry]) -> None:
        """Add entries that another registry made."""
        self._entries.extend(entries)

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._entries)

    def entries(self, kind: str) -> list[Entry]:
        """Return the entries of one kind, by name."""
        return sorted((entry for entry in self if entry.kind == kind), key=lambda entry: entry.name.lower())

    def defaults(self, kind: str) -> list[Entry]:
        """Return the entries of one kind that were registered with `default=True`."""
        return [entry for entry in self.entries(kind) if entry.default]

    def get(self, kind: str, name: str) -> Entry | None:
        """Return the entry that provides `name`, or None. It is an error if two packages provide it."""
        found = [entry for entry in self.entries(kind) if entry.name.lower() in matching_names(name)]
        if len(found) > 1:
            packages = " and ".join(entry.package for entry in found)
            raise InputError(f"The {kind} {name!r} is provided by both {packages}. Uninstall one of them.")
        return found[0] if found else None

    def find(self, kind: str, name: Any) -> Entry:
        """Return the entry for a registered name, a path `module:name`, or a class itself."""
        if not isinstance(name, str):
            return Entry(kind, import_path(name), name, package="")
        if entry := self.get(kind, name):
            return entry
        if ":" in name:
            return Entry(kind, name, name, package="")
        names = [entry.name for entry in self.entries(kind)]
        raise InputError(f"There is no {kind} named {name!r}. {suggest(name, names)} {self.elsewhere(kind)}")

    def elsewhere(self, kind: str) -> str:
        """Return a sentence that says where to look for other names of this kind."""
        return "`msrl plugins` shows what is installed."


def matching_names(name: str) -> tuple[str, str]:
    """Return the registered names, in lower case, that would provide `name`: itself, and its prefix with the colon."""
    prefix, colon, _ = name.lower().partition(":")
    return name.lower(), prefix + colon


def import_path(target: Any) -> str:
    """Return `module:name` for a class or function."""
    named = target if hasattr(target, "__qualname__") else type(target)
    return f"{named.__module__}:{named.__qualname__}"
